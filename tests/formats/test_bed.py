import gzip

import pytest

from mpirna.errors import MpirnaError
from mpirna.formats.genome import write_genome
from mpirna.formats.sites.bed import read_bed

CLEAN = "chr1\t0\t10\nchr2\t5\t6\n"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "given.fa").write_text(f">chr1\n{'A' * 20}\n>chr2\n{'C' * 20}\n>chr3\n{'G' * 1_300_000}\n")
    genome = write_genome(tmp_path / "given.fa", tmp_path / "genome.fa")

    def read(content):
        (tmp_path / "x.bed").write_bytes(content if isinstance(content, bytes) else content.encode())
        bed = read_bed(tmp_path / "x.bed", genome)
        return (bed.rows - genome.starts[genome.contigs_at(bed.rows[:, :1])]).tolist(), bed.warnings

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        gzip.compress(CLEAN.encode()),
        "\ufeff" + CLEAN.replace("\n", "\r\n").strip(),
        CLEAN.replace("\t", "  "),
        CLEAN.replace("\t", ";") + ";;\n",
        "My targets\n\nchrom,start,end\n" + CLEAN.replace("\t", ","),
        "track name=x\n# a note\n" + CLEAN.replace("\n", "\tname\t0\t+\n"),
    ],
)
def test_files_as_people_save_them(read, content):
    assert read(content) == ([[0, 10], [5, 6]], [])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no intervals"),
        (CLEAN.replace("chr", ""), "'chr' prefix"),
        ("chr1:1-10\n" + CLEAN, "line 1: not a contig, a start and an end"),
        (CLEAN + "chr1\t1e3\t2e3\n", "line 3: not a contig"),
        ("@HD\tVN:1.6\nchr1\t1\t10\t+\tx\n", "line 1: not a contig"),
        ("chr1\t7\t7\n", "counts from zero"),
        ("chr1\t0\t21\n", "chr1 has 20 bases"),
    ],
)
def test_refusals(read, content, cause):
    with pytest.raises(MpirnaError, match=cause):
        read(content)


def test_contigs_that_the_genome_lacks_are_left_out_aloud(read):
    rows, (warning,) = read(CLEAN + "chrUn\t0\t5\n")
    assert (len(rows), "like chrUn" in warning) == (2, True)


@pytest.mark.parametrize(
    "line",
    [
        "chr3\t1,200,000\t1,200,500",
        "chr3 1,200,000 1,200,500 name",
        "chr3;1 200 000;1 200 500",
        "chr3\t1 200 000\t1200500\t7",
        'chr3,"1,200,000","1,200,500",name',
        "chr3, 1200000, 1200500, 100",
    ],
)
def test_thousands_may_be_set_apart(read, line):
    assert read(line) == ([[1_200_000, 1_200_500]], [])


@pytest.mark.parametrize(
    "line",
    [
        "chr3,1,200,000,1,200,500",
        "chr3 1 200 1 300",
        "chr3,100,500,200,500",
        "chr3 100 500 200 500",
        "chr3\t100,200",
        "chr3\t1.200\t1.300",
        "chr3\t1,20\t1,30",
    ],
)
def test_numbers_that_could_be_read_otherwise_are_refused(read, line):
    with pytest.raises(MpirnaError, match=r"line 1: (it could mean|not a contig)"):
        read(line)
