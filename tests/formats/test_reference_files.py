import gzip

import pysam
import pytest

from mpirna.errors import MpirnaError
from mpirna.formats.annotation import check_annotation, read_exons
from mpirna.formats.genome import write_genome
from mpirna.tools.star import size_parameters

FASTA = b">chr1 first\nACGT\nNNAC\n>chr2\nGGG\n"
EXON = 'chr1\tsource\texon\t2\t4\t.\t+\t.\tgene_id "g"; transcript_id "t";\n'


def genome_of(folder, content):
    (folder / "in").write_bytes(content)
    return write_genome(folder / "in", folder / "genome.fa")


@pytest.mark.parametrize(
    "content",
    [
        FASTA,
        FASTA[:-1],
        FASTA.replace(b"\n", b"\r\n"),
        FASTA.replace(b"\n", b"\n\n"),
        FASTA.replace(b"ACGT", b"acgt").replace(b"NN", b"Ry"),
        b"\xef\xbb\xbf" + FASTA,
        gzip.compress(FASTA, mtime=0),
    ],
    ids=["clean", "no-final-newline", "crlf", "blank-lines", "case-and-iupac", "byte-order-mark", "gzip"],
)
def test_fasta_variants_give_the_clean_genome(tmp_path, content):
    genome = genome_of(tmp_path, content)
    with pysam.FastaFile(str(genome.fasta)) as fasta:
        assert {name: fasta.fetch(name) for name in fasta.references} == {"chr1": "ACGTNNAC", "chr2": "GGG"}
    assert genome.bases[genome.starts[1] : genome.size].tobytes() == b"GGG"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no sequence"),
        (b"ACGT\n", "no '>' header"),
        (b">a\nA\n>a\nC\n", "two contigs are named a"),
        (b">a\n>b\nC\n", "contig a has 0 bases"),
        (b">a,b\nC\n", "do not allow the contig name"),
    ],
)
def test_bad_fasta(tmp_path, content, message):
    with pytest.raises(MpirnaError, match=message):
        genome_of(tmp_path, content)


def test_star_size_parameters_follow_the_manual_but_keep_whole_windows(tmp_path):
    one_megabase = genome_of(tmp_path, b">a\n" + b"A" * 2**20)
    assert size_parameters(one_megabase, 100) == ["--genomeSAindexNbases", "9", "--genomeChrBinNbits", "18"]
    scaffolds = genome_of(tmp_path, b"".join(b">s%d\n%b\n" % (n, b"A" * 1024) for n in range(64)))
    assert size_parameters(scaffolds, 100) == ["--genomeSAindexNbases", "7", "--genomeChrBinNbits", "16"]


def test_gtf_with_comments_blank_lines_and_crlf(tmp_path):
    (tmp_path / "gtf").write_text(f"#!build\n\n{EXON}", newline="\r\n")
    assert list(read_exons(tmp_path / "gtf")) == [("chr1", 1, 4, "+", "g", "t", 3)]


def test_annotation_on_unknown_scaffolds_is_a_warning(tmp_path):
    (tmp_path / "gtf").write_text(EXON + EXON.replace("chr1", "chrUn"))
    (warning,) = check_annotation(tmp_path / "gtf", genome_of(tmp_path, FASTA))
    assert "chrUn" in warning


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (EXON.replace("chr1", "1"), "'chr' prefix"),
        (EXON.replace("\t4\t", "\t40\t"), "line 1: the exon ends at 40"),
        (EXON.replace("\n", "\r") * 2, "CR alone"),
        ("# nothing\n", "no features"),
        (EXON.replace("\t", " "), "line 1: not nine tab-separated columns"),
    ],
)
def test_bad_annotation(tmp_path, content, message):
    (tmp_path / "gtf").write_text(content)
    with pytest.raises(MpirnaError, match=message):
        check_annotation(tmp_path / "gtf", genome_of(tmp_path, FASTA))


@pytest.mark.parametrize(
    ("limit", "message"), [("genome.MAX_CONTIGS", "over 1 contigs"), ("genome.LONGEST_CONTIG", "chr1 has over 1 bases")]
)
def test_a_genome_beyond_a_limit(tmp_path, monkeypatch, limit, message):
    monkeypatch.setattr(f"mpirna.formats.{limit}", 1)
    with pytest.raises(MpirnaError, match=message):
        genome_of(tmp_path, FASTA)


def test_only_bases_may_fill_a_line_beyond_the_limit(tmp_path):
    line = b"A" * (66 << 20)
    assert genome_of(tmp_path, b">a\n" + line).lengths.tolist() == [len(line)]
    (tmp_path / "gtf").write_bytes(line)
    with pytest.raises(MpirnaError, match="gtf: a line is longer than 64 MiB"):
        list(read_exons(tmp_path / "gtf"))
