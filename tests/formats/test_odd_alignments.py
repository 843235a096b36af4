"""BAM and CRAM files that the stock tools take, and their near kin that must be refused."""

from collections import Counter

import pysam
import pytest

from mpirna.errors import MpirnaError
from mpirna.formats.bam.cram_spans import read_cram_span
from mpirna.formats.bam.spans import read_bam_span
from mpirna.formats.genome import write_genome
from mpirna.formats.records import Records
from mpirna.formats.samples.sheet import LaneEntry, SampleEntry
from mpirna.genomics.templates import import_records, name_buckets, with_mates_joined
from mpirna.inputs.sample import Sample
from tests.formats.mate_names import MATE_NAMES
from tests.genomics.sam_records import lines_of

CONTIGS = {"chr1": 1000, "scaffold": 100}
GOOD = "r 0 chr1 11 60 4M * 0 0 ACGT 5555"


class Files:
    def __init__(self, folder, kind):
        self.folder, self.kind, self.paths = folder, kind, []
        (folder / "given.fa").write_text("".join(f">{name}\n{'A' * size}\n" for name, size in CONTIGS.items()))
        self.genome = write_genome(folder / "given.fa", folder / "genome.fa")

    def add(self, lines, contigs=CONTIGS, groups=""):
        sam, path = self.folder / "in.sam", self.folder / f"{len(self.paths)}.{self.kind}"
        header = [*(f"@SQ SN:{name} LN:{size}" for name, size in contigs.items()), *(f"@RG ID:{g}" for g in groups)]
        sam.write_text("\n".join(["@HD VN:1.6", *header, *lines, ""]).replace(" ", "\t"))
        kind = "bam" if self.kind == "bam" else "cram,no_ref=1"
        pysam.view("-O", kind, "-o", str(path), str(sam), catch_stdout=False)
        self.paths.append(path)
        return self

    def sample(self):
        entry = SampleEntry("S", [LaneEntry((path,), is_aligned=True) for path in self.paths])
        return Sample.inspect(entry, 0, 0, None, 1 << 20)

    def read(self, only_counted):
        sample, genome, batches, oddities = self.sample(), self.genome, [], Counter()
        for lane in sample.aligned:
            for span in lane.spans:
                file, contigs = lane.file, lane.file.contig_numbers(genome)
                piece = (
                    read_cram_span(file, span, genome.fasta, self.folder) if file.is_cram else read_bam_span(file, span)
                )
                records, odd = import_records(piece.records, file, contigs, lane.groups, genome, only_counted)
                batches.append(records)
                oddities += odd
        return with_mates_joined(Records.parse(Records.join(batches).data), sample.groups, genome), oddities

    def fields(self, records):
        return [line.split() for line in lines_of(records, self.genome, self.folder)]


@pytest.fixture(params=["bam", "cram"])
def files(tmp_path, request):
    return Files(tmp_path, request.param)


def pair(first, second, position):
    return [
        f"{first} 99 chr1 {position} 60 4M = {position + 50} 54 ACGT 5555",
        f"{second} 147 chr1 {position + 50} 60 4M = {position} -54 ACGT 5555",
    ]


@pytest.mark.parametrize("patterns", MATE_NAMES, ids="+".join)
def test_mates_that_kept_their_numbers_are_joined_and_named_alike(files, patterns):
    names = [[pattern.format(n).split()[0] for pattern in patterns] for n in range(1, 5)]
    lines = [line for both in names for line in pair(*both, 10)]
    files.add([*lines, f"{names[0][1]} 385 chr1 500 3 4M = 10 0 ACGT 5555"])
    joined, _ = files.read(only_counted=False)
    assert sorted(Counter(joined.templates.tolist()).values()) == [2, 2, 2, 3]
    assert sorted(Counter(fields[0] for fields in files.fields(joined)).values()) == [2, 2, 2, 3]
    buckets = name_buckets(Records.parse(joined.data), 1000).tolist()
    assert len(set(zip(joined.templates.tolist(), buckets, strict=True))) == 4


def test_lone_halves_of_two_pairs_stay_apart(files):
    joined, _ = files.add([pair("SRR1.1", "", 10)[0], pair("", "SRR1.2", 20)[1]]).read(only_counted=False)
    assert [fields[0] for fields in files.fields(joined)] == ["SRR1.1", "SRR1.2"]
    assert len(set(joined.templates)) == 2


@pytest.mark.parametrize(
    ("line", "groups", "oddity", "refusal"),
    [
        (GOOD.replace("5555", "*"), "", "without base qualities", "no base qualities"),
        (GOOD.replace("ACGT 5555", "* *"), "", "without base qualities", "no base qualities"),
        (GOOD.replace(" 11 ", " 999 "), "", "past the end", "beyond the end"),
        (GOOD, "ab", "none of the header's read groups", "RG tag"),
    ],
)
def test_what_does_not_matter_for_counting_is_counted_but_not_called(files, line, groups, oddity, refusal):
    records, oddities = files.add([line] * 3, groups=groups).read(only_counted=True)
    assert len(records) == 3
    assert [(oddity in kind, count) for kind, count in oddities.items()] == [(True, 3)]
    with pytest.raises(MpirnaError, match=refusal):
        files.read(only_counted=False)


@pytest.mark.parametrize("only_counted", [True, False])
def test_a_contig_that_the_genome_lacks_may_hold_mates_but_no_read(files, only_counted):
    contigs = {"decoy": 5000} | CONTIGS
    files.add([GOOD, "s 97 chr1 21 60 4M decoy 7 0 ACGT 5555"], contigs)
    records, oddities = files.read(only_counted)
    assert [" ".join(fields[:8]) for fields in files.fields(records)] == [
        "r 0 chr1 11 60 4M * 0",
        "s 73 chr1 21 60 4M * 0",
    ]
    assert list(oddities.values()) == [1]
    with pytest.raises(MpirnaError, match="read r lies on contig decoy, but the genome lacks it"):
        files.add([GOOD.replace("chr1", "decoy")], contigs).read(only_counted)


def test_a_shared_scaffold_does_not_hide_a_chr_mismatch(files):
    (lane,) = files.add([GOOD.replace("chr1", "scaffold")], {"1": 1000, "scaffold": 100}).sample().aligned
    with pytest.raises(MpirnaError, match=r"contig 1, but the genome has chr1\. They differ by the 'chr' prefix"):
        lane.file.contig_numbers(files.genome)


@pytest.mark.parametrize(("tiny", "other", "offset"), [("BBBB", "BBhh", 64), ("hhhh", "##hh", 33)])
def test_empty_and_tiny_lanes_go_with_the_others(files, tiny, other, offset):
    files.add([], contigs={}).add([]).add([GOOD.replace("5555", tiny)]).add([GOOD.replace("5555", other)])
    sample = files.sample()
    assert [lane.file.quality_offset for lane in sample.aligned[2:]] == [offset] * 2
    assert (sample.quality_offset, sample.first_file) == (offset, files.paths[2])
    assert len(files.read(only_counted=False)[0]) == 2
