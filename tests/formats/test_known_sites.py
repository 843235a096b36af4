import gzip

import pytest

from mpirna.errors import MpirnaError
from mpirna.formats.genome import write_genome
from mpirna.formats.sites.known_sites import KnownSites, read_known_sites

HEADER = "##fileformat=VCFv4.2\n{}#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"


def vcf(*records, meta=""):
    """A record is "contig position REF" and perhaps INFO."""
    fields = ([*record.split(), "."] for record in records)
    return HEADER.format(meta) + "".join(f"{f[0]}\t{f[1]}\t.\t{f[2]}\tT\t.\t.\t{f[3]}\n" for f in fields)


@pytest.fixture
def genome(tmp_path):
    (tmp_path / "given.fa").write_text("".join(f">chr{name}\n{'ACGT' * 10}\n" for name in "12M"))
    return write_genome(tmp_path / "given.fa", tmp_path / "genome.fa")


@pytest.fixture
def read(genome, tmp_path):
    def read(*contents):
        paths = [tmp_path / f"{number}.vcf" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        warnings = read_known_sites(paths, genome, tmp_path / "store")
        intervals = KnownSites.open(tmp_path / "store").intervals(0, genome.size)
        return (intervals - genome.starts[0]).tolist(), warnings

    return read


def test_overlapping_sites_merge_and_touching_ones_do_not(read):
    first, second = vcf("chr1 11 GTA", "chr1 2 C", "chr1 1 a"), vcf("chr1 9 ACG", "chr1 21 A XEND=3;END=30;A")
    assert read(first, second) == ([[0, 1], [1, 2], [8, 13], [20, 30]], [])


def test_sites_stay_inside_their_contig(read):
    assert read(vcf("chr1 0 N END=2", "chr1 37 A END=500"))[0] == [[0, 2], [36, 40]]


def test_a_range_gives_the_whole_intervals_that_reach_into_it(read, genome, tmp_path):
    read(vcf("chr2 1 A", "chr2 5 ACGT", "chr2 13 ACGT", "chr2 21 A"))
    known, start = KnownSites.open(tmp_path / "store"), genome.starts[1]
    assert (known.intervals(start + 6, start + 13) - start).tolist() == [[4, 8], [12, 16]]
    assert known.intervals(start + 8, start + 12).shape == (0, 2)


@pytest.mark.parametrize(
    "dress",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n\r\n"),
        lambda text: "\ufeff" + text.rstrip(),
        lambda text: text + text,
        lambda text: text.replace("#CHROM", "##note=long header\n" * 100_000 + "#CHROM"),
    ],
)
def test_the_form_of_the_file_does_not_matter(read, dress):
    assert read(dress(vcf("chr1 5 A END=7"))) == ([[4, 7]], [])


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (vcf("chr1 1 A", "chrUn 1 A"), "1 sites on contigs that the genome lacks, like chrUn"),
        (vcf("chr1 1 A", "chr1 41 A"), "1 sites beyond the end"),
        (vcf("chr1 1 A", "chr1 1 A", "chr1 1 C"), "1 of 3 REF alleles"),
        (vcf("chr1 1 A", meta="##contig=<ID=chr1,length=40>\n##contig=<length=42,ID=chrM>\n"), "chrM has 42"),
    ],
)
def test_a_partial_misfit_is_a_warning(read, text, warning):
    intervals, (given,) = read(text)
    assert intervals == [[0, 1]]
    assert warning in given


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no variants"),
        (vcf(), "no variants"),
        ("chr1\t1\t2\n", "line 1: no '##fileformat=VCF'"),
        (vcf("chr1 1 A") + "\nchr1\t5\t.\tA\n", "line 5: it has fewer than 8"),
        (vcf("chr1 x A"), "line 3: POS"),
        (vcf("chr1 1 ."), "line 3: REF"),
        (vcf("chr1 1 A END=soon"), "line 3: END"),
        (vcf("1 1 A"), "'chr' prefix"),
        (vcf("chr1 1 A", meta="##contig=<ID=chr1,length=41>\n"), "chr1 has 41 bases.*same build"),
        (vcf("chr1 1 A", "chr1 2 A", "chr1 3 A"), "2 of 3 REF alleles.*same build"),
        (gzip.compress(vcf("chr1 1 A").encode())[:-9], "truncated"),
    ],
)
def test_a_bad_file_is_named_and_leaves_no_store(read, tmp_path, text, message):
    with pytest.raises(MpirnaError, match=f"0.vcf.*{message}"):
        read(text)
    assert not list(tmp_path.glob("*store"))
