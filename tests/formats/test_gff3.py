import pytest

from mpirna.errors import MpirnaError
from mpirna.formats.annotation import read_exons
from mpirna.genomics.genes import Genes

ENSEMBL = [
    ("gene", "ID=gene:G;Name=a%3Bb;biotype=protein_coding;gene_id=G"),
    ("mRNA", "ID=transcript:T;Parent=gene:G;transcript_id=T"),
    ("exon", "Parent=transcript:T;Name=E1"),
]
GENCODE = [
    ("gene", "ID=G;gene_id=G;gene_type=protein_coding;gene_name=a%3Bb"),
    ("transcript", "ID=T;Parent=G;gene_id=G;transcript_id=T"),
    ("exon", "ID=exon:T:1;Parent=T;gene_id=G;transcript_id=T"),
]
PLAIN = [("gene", "ID=G; Name=a%3Bb; biotype=protein_coding;"), ("mRNA", "ID=T;Parent=G"), ("exon", "Parent=T")]


def gff3(folder, features, end=""):
    lines = "".join(f"chr1\t.\t{kind}\t2\t4\t.\t+\t.\t{attributes}\r\n" for kind, attributes in features)
    (folder / "genes").write_text(f"##gff-version 3\n{lines}###\n{end}")
    return folder / "genes"


@pytest.mark.parametrize(
    "features", [ENSEMBL, GENCODE, PLAIN, PLAIN[::-1]], ids=["Ensembl", "GENCODE", "plain", "turned"]
)
def test_dialects_give_the_same_gene(tmp_path, features):
    path = gff3(tmp_path, features, "##FASTA\n>chr1\nACGT\n")
    assert [exon[:6] for exon in read_exons(path)] == [("chr1", 1, 4, "+", "G", "T")]
    genes = Genes.read(path, ["exon"], "gene_id")
    assert (genes.ids, genes.names, genes.biotypes) == (["G"], ["a;b"], ["protein_coding"])


def test_an_exon_of_two_transcripts_and_one_of_a_grandchild(tmp_path):
    more = [("mRNA", "ID=U;Parent=G"), ("miRNA", "ID=M;Parent=U"), ("exon", "Parent=T,U"), ("exon", "Parent=M")]
    exons = read_exons(gff3(tmp_path, PLAIN[:2] + more))
    assert [(exon.gene, exon.transcript) for exon in exons] == [("G", "T"), ("G", "U"), ("G", "M")]


def test_parents_in_a_circle_do_not_hang(tmp_path):
    circle = [("mRNA", "ID=T;Parent=T"), ("exon", "Parent=T")]
    assert [exon.gene for exon in read_exons(gff3(tmp_path, circle))] == ["T"]


def test_an_exon_of_nothing_cannot_be_counted(tmp_path):
    with pytest.raises(MpirnaError, match="line 2: the exon has no attribute gene_id"):
        Genes.read(gff3(tmp_path, [("exon", "Note=alone")]), ["exon"], "gene_id")


@pytest.mark.parametrize("note", ["a gene 1", "a%3B gene 1", '"a; gene=1"', "a %22%3B gene 1"])
def test_free_text_is_no_attribute(tmp_path, note):
    path = gff3(tmp_path, [("gene", f"ID=G;Note={note};gene=abc;product={note}")])
    assert Genes.read(path, ["gene"], "gene").ids == ["abc"]


@pytest.mark.parametrize(("kind", "row"), [("CDS", "C"), ("gene", "G")])
def test_counting_by_id_leaves_no_gene_out(tmp_path, kind, row):
    genes = Genes.read(gff3(tmp_path, [("gene", "ID=G"), ("CDS", "ID=C;Parent=G")]), [kind], "ID")
    assert (genes.ids, genes.warnings) == ([row], [])


@pytest.mark.parametrize(
    ("gene", "transcript", "biotype"),
    [
        ("gene", "mRNA", "protein_coding"),
        ("gene", "rRNA", "rRNA"),
        ("tRNA_gene", "transcript", "tRNA"),
        ("gene", "transcript", ""),
    ],
)
def test_a_feature_type_stands_in_for_the_biotype(tmp_path, gene, transcript, biotype):
    path = gff3(tmp_path, [(gene, "ID=G"), (transcript, "ID=T;Parent=G"), ("exon", "Parent=T")])
    assert Genes.read(path, ["exon"], "gene_id").biotypes == [biotype]
