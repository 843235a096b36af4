"""Odd and corrupt records give a result or a message, in every preparation step."""

import numpy as np
import pytest

from mpirna.errors import MpirnaError
from mpirna.formats.bam import ReadGroup
from mpirna.formats.genome import write_genome
from mpirna.formats.records import HEAD, Records
from mpirna.formats.sites.known_sites import KnownSites, store_bytes
from mpirna.genomics.preparation.duplicate_metrics import tally
from mpirna.genomics.preparation.duplicates import find_duplicates, flag_duplicates, read_ends
from mpirna.genomics.preparation.recalibration import Recalibrator, count_errors, empty_counts, report_text
from mpirna.genomics.preparation.splitting import Introns, introns_of, split_reads
from tests.genomics.awkward_reads import GROUPS, AwkwardSample
from tests.genomics.sam_records import lines_of, records_of

GOOD = "r\t0\tone\t11\t60\t4M20N4M\t*\t0\t0\tACGTACGT\tIIIIIIII\tRG:Z:a"
CIGAR_OFFSET = HEAD.itemsize + len(b"r\0")


@pytest.fixture
def sample():
    return AwkwardSample(seed=3, longest_read=200)


@pytest.fixture
def genome(sample, tmp_path):
    (tmp_path / "given.fa").write_text(sample.fasta())
    return write_genome(tmp_path / "given.fa", tmp_path / "genome.fa")


def counts_of(records, genome):
    counts = empty_counts(GROUPS, 300)
    count_errors(records, genome, KnownSites(np.zeros(store_bytes(genome), np.uint8)), GROUPS, counts)
    return counts


def prepare(records, genome):
    find_duplicates(read_ends(records, GROUPS, True), 3)
    flag_duplicates(records, np.zeros(100, np.uint8))
    tally(records, GROUPS)
    pieces = split_reads(records, Introns([introns_of(records, genome)]), genome)
    return pieces, counts_of(pieces, genome)


@pytest.mark.parametrize(
    ("offset", "value", "problem"),
    [
        (CIGAR_OFFSET, 5 << 4, "does not match the length"),
        (CIGAR_OFFSET, 4 << 4 | 12, "unknown operation"),
        (CIGAR_OFFSET + 4, 4 << 4 | 5, "clip in the middle"),
        (CIGAR_OFFSET + 4, (2**28 - 1) << 4 | 3, "too long"),
        (HEAD.fields["position"][1], 2**31 - 1, "beyond the end"),
        (HEAD.fields["position"][1], 2**32 - 1, "beyond the end"),
        (HEAD.fields["contig"][1], 2**32 - 1, "no contig"),
        (CIGAR_OFFSET + 16, 2**32 - 1, "no base qualities"),
        (CIGAR_OFFSET + 16, 94, "above 93"),
        (CIGAR_OFFSET + 25, 0x01010101, "tags are malformed"),
    ],
)
def test_every_step_refuses_a_corrupt_record(genome, tmp_path, offset, value, problem):
    records = records_of([[GOOD]], genome, tmp_path)
    records.data[offset : offset + 4] = list(value.to_bytes(4, "little"))
    steps = [
        lambda: read_ends(records, GROUPS, True),
        lambda: introns_of(records, genome),
        lambda: split_reads(records, Introns([]), genome),
        lambda: counts_of(records, genome),
        lambda: Recalibrator(report_text(empty_counts(GROUPS, 1), GROUPS), GROUPS).apply(records),
    ]
    for step in steps:
        with pytest.raises(MpirnaError, match=f"read r: .*{problem}"):
            step()


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [("\t11\t", "\t8974\t", "beyond the end"), ("RG:Z:a", "RG:Z:b", "RG tag"), ("4M20N4M", "8S", "aligns no base")],
)
def test_a_record_that_does_not_fit_the_sample_is_refused(genome, tmp_path, old, new, problem):
    with pytest.raises(MpirnaError, match=problem):
        prepare(records_of([[GOOD.replace(old, new)]], genome, tmp_path), genome)


def test_random_damage_gives_an_error_or_pieces_of_every_record(sample, genome, tmp_path):
    whole = records_of(sample.templates(molecules=60), genome, tmp_path)
    generator, refused, prepared = np.random.default_rng(0), 0, 0
    for template in generator.integers(whole.templates[-1], size=1500):
        records = whole.take(whole.templates == template)
        records.data[generator.integers(len(records.data), size=2)] = generator.integers(256, size=2)
        try:
            records = Records.parse(records.data)
        except ValueError:
            continue
        try:
            pieces, _ = prepare(records, genome)
        except MpirnaError:
            refused += 1
        else:
            assert set(pieces.ordinals) == set(records.ordinals)
            prepared += 1
    assert min(refused, prepared) > 100


@pytest.mark.parametrize(
    ("cigar", "expected"),
    [
        ("4M9N1D9N4M", ["11 4M4S", "34 4S4M"]),
        ("4M9N9N4M", ["11 4M4S", "33 4S4M"]),
        ("3M9N2I9N3M", ["11 3M5S", "23 3S2I3S", "32 5S3M"]),
        ("2=2X9N4=", ["11 2=2X4S", "24 4S4="]),
    ],
)
def test_unusual_exons_are_split(genome, tmp_path, cigar, expected):
    pieces, _ = prepare(records_of([[GOOD.replace("4M20N4M", cigar)]], genome, tmp_path), genome)
    assert sorted(" ".join(line.split()[3:6:2]) for line in lines_of(pieces, genome, tmp_path)) == expected


def test_a_secondary_alignment_may_lack_its_sequence(genome, tmp_path):
    line = "r\t256\tone\t11\t3\t8M\t*\t0\t0\t*\t*\tRG:Z:a"
    pieces, counts = prepare(records_of([[line]], genome, tmp_path), genome)
    Recalibrator(report_text(counts, GROUPS), GROUPS).apply(pieces)
    assert lines_of(pieces, genome, tmp_path) == [line]


def test_an_empty_batch_passes_through(genome):
    pieces, counts = prepare(Records.join([]), genome)
    Recalibrator(report_text(counts, GROUPS), GROUPS).apply(pieces)
    assert len(pieces) == counts.sum() == 0


def test_only_read_groups_in_the_report_are_recalibrated(genome, tmp_path):
    groups = [*GROUPS, ReadGroup("new", "S", "first", "lane.new")]
    line = GOOD.replace("4M20N4M", "8M")
    report = report_text(1000 * counts_of(records_of([[line]], genome, tmp_path), genome), GROUPS)
    records = records_of([[line], [line.replace("Z:a", "Z:new")]], genome, tmp_path)
    Recalibrator(report, groups).apply(records)
    unchanged = [line.split()[-1] for line in lines_of(records, genome, tmp_path) if "IIIIIIII" in line]
    assert unchanged == ["RG:Z:new"]
