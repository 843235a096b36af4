import random
from itertools import pairwise

import pysam
import pytest

from mpirna.errors import MpirnaError
from mpirna.formats.bam import read_bam, sorted_header, write_bam
from mpirna.formats.bam.alignment_file import AlignmentFile
from mpirna.formats.bam.cram_spans import cram_spans, read_cram_span
from mpirna.formats.bam.spans import bam_spans, read_bam_span
from mpirna.formats.genome import write_genome
from mpirna.formats.records import Records
from mpirna.formats.samples.sheet import LaneEntry, SampleEntry
from mpirna.genomics.templates import import_records, in_batches, with_mates_joined
from mpirna.inputs.sample import read_groups
from tests.genomics.awkward_reads import GROUPS, AwkwardSample
from tests.genomics.sam_records import lines_of, records_of


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder, sample = tmp_path_factory.mktemp("spans"), AwkwardSample(7, 200)
    (folder / "given.fa").write_text(sample.fasta())
    genome = write_genome(folder / "given.fa", folder / "genome.fa")
    records = records_of(sample.templates(molecules=500), genome, folder)
    write_bam(folder / "ours.bam", sorted_header(genome, GROUPS), [records.in_star_order()])
    return folder, genome, records


@pytest.mark.parametrize("span_bytes", [5_000, 33_333, 1 << 22])
@pytest.mark.parametrize("name", ["ours.bam", "given.bam"], ids=["records span blocks", "htslib's blocks"])
def test_spans_of_any_size_hold_each_record_once(made, name, span_bytes):
    file = AlignmentFile.inspect(made[0] / name, None)
    spans = [read_bam_span(file, span) for span in bam_spans(file, span_bytes)]
    assert all(before.overhang == span.skipped for before, span in pairwise(spans))
    whole = Records.join(list(read_bam(file.path)))
    assert Records.join([span.records for span in spans]).data.tobytes() == whole.data.tobytes()


@pytest.mark.parametrize("version", ["2.1", "3.0", "3.1"])
def test_cram_spans_decode_on_a_genome_with_iupac_codes(made, version, tmp_path):
    fasta, cram, bam = tmp_path / "codes.fa", str(tmp_path / "x.cram"), str(tmp_path / "x.bam")
    fasta.write_text((made[0] / "given.fa").read_text().replace("ACGT", "acRT"))
    options = ["-T", str(fasta), "--no-PG", "-o"]
    pysam.view(
        "-O",
        f"cram,version={version},seqs_per_slice=200",
        *options,
        cram,
        str(made[0] / "ours.bam"),
        catch_stdout=False,
    )
    pysam.view("-b", *options, bam, cram, catch_stdout=False)
    decoder = write_genome(fasta, tmp_path / "kept.fa", keep_codes=True).fasta
    fasta.unlink()
    file = AlignmentFile.inspect(tmp_path / "x.cram", None)
    spans = [read_cram_span(file, span, decoder, tmp_path).records for span in cram_spans(file, 20_000)]
    assert len(spans) > 3
    assert Records.join(spans).data.tobytes() == Records.join(list(read_bam(tmp_path / "x.bam"))).data.tobytes()


def test_corrupt_records_give_an_error_or_records_that_pass_the_checks(made, tmp_path):
    folder, genome, records = made
    rng, refused = random.Random(1), 0
    for _ in range(150):
        broken = records.take(list(range(40)))
        for _ in range(3):
            broken.data[rng.randrange(len(broken.data))] = rng.choice([0, 255, rng.randrange(256)])
        write_bam(tmp_path / "x.bam", sorted_header(genome, GROUPS), [broken])
        file = AlignmentFile.inspect(folder / "ours.bam", None)
        file = AlignmentFile(**vars(file) | {"path": tmp_path / "x.bam"})
        try:
            span = read_bam_span(file, *bam_spans(file, 1 << 22))
            found, _ = import_records(span.records, file, file.contig_numbers(genome), GROUPS, genome, False)
            assert len(with_mates_joined(found, GROUPS, genome)) == len(found)
        except MpirnaError:
            refused += 1
    assert 30 < refused < 150


def test_mates_are_joined_by_name_and_read_group(made):
    _, genome, records = made
    shuffled = records.in_star_order()
    joined = with_mates_joined(Records.parse(shuffled.data), GROUPS, genome)
    templates = shuffled.templates[joined.ordinals >> 16].tolist()
    assert (
        len(set(zip(templates, joined.templates.tolist(), strict=True)))
        == len(set(templates))
        == len(set(joined.templates))
    )
    batches = [Records.from_bytes(batch.to_bytes()) for batch in in_batches(joined, 5000)]
    assert sum(len(set(batch.templates)) for batch in batches) == len(set(templates))
    assert Records.join(batches).in_star_order().data.tobytes() == shuffled.data.tobytes()


def test_contigs_in_another_order_are_renumbered(made, tmp_path):
    folder, genome, records = made
    contigs = (folder / "given.fa").read_text().split(">")[1:]
    (tmp_path / "turned.fa").write_text(">extra\nACGT\n>" + ">".join(contig.strip() + "\n" for contig in contigs[::-1]))
    turned, file = (
        write_genome(tmp_path / "turned.fa", tmp_path / "genome.fa"),
        AlignmentFile.inspect(folder / "ours.bam", None),
    )
    renumbered, _ = import_records(records, file, file.contig_numbers(turned), GROUPS, turned, False)
    assert lines_of(renumbered, turned, tmp_path) == lines_of(records, genome, tmp_path)


def test_read_groups_stay_apart_whatever_their_names(made):
    file = AlignmentFile.inspect(made[0] / "ours.bam", None)
    twice = SampleEntry(
        "T", [LaneEntry((file.path,), is_aligned=True), LaneEntry((file.path,), "new", is_aligned=True)]
    )
    first, second = read_groups(twice, [file, file])
    assert [(group.id, group.sample, group.library) for group in first] == [(g.id, "T", g.library) for g in GROUPS]
    assert [(group.id, group.library) for group in second] == [(f"{group.id}-2", "new") for group in GROUPS]
    lanes = SampleEntry("T", [LaneEntry((), library) for library in ("肝", "肺", "肝")])
    assert [group.library for (group,) in read_groups(lanes)] == ["_", "_-2", "_"]
