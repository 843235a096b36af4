"""An annotation is judged by the lines that are used, and by shares."""

import numpy as np
import pytest

from mpirna.errors import MpirnaError
from mpirna.formats.annotation import check_annotation, read_exons, write_exon_lines
from mpirna.formats.annotation.gtf import attribute
from mpirna.formats.annotation.transcripts import count_introns, ref_flat_text, splice_sites_text
from mpirna.formats.genome import write_genome
from mpirna.genomics.genes import Genes


def line(kind="exon", start=11, end=20, gene="g", contig="a", strand="+", text=None):
    text = f'gene_id "{gene}"; transcript_id "t";' if text is None else text
    return f"{contig}\t.\t{kind}\t{start}\t{end}\t.\t{strand}\t.\t{text}\n"


CLEAN = "".join(line(contig=contig) + line(start=41, end=50, contig=contig) for contig in "abc") * 30


@pytest.fixture
def genome(tmp_path):
    (tmp_path / "given.fa").write_text("".join(f">{name}\n{'ACGT' * 25}\n" for name in "abc"))
    return write_genome(tmp_path / "given.fa", tmp_path / "genome.fa")


@pytest.fixture
def gtf(tmp_path):
    def write(*lines):
        (tmp_path / "genes.gtf").write_text("".join(lines))
        return tmp_path / "genes.gtf"

    return write


@pytest.mark.parametrize(
    "text",
    [
        'note "growth arrest gene 1"; gene "x";',
        'note "gene 1"; gene x',
        'note "a; gene 1;"; gene "x"',
        'note "the \\"gene 1\\" gene 2"; gene "x";',
        'note the gene 1; gene "x";',
        'note "the 5" end of gene 1"; gene "x";',
        'old-gene "1"; old.gene "2"; old_gene "3"; gene "x";',
        'note "a" gene "x"',
        "note a gene x",
    ],
)
def test_only_a_key_is_an_attribute(text):
    assert attribute(text, "gene") == "x"


def test_aligners_get_the_true_names_first(gtf, tmp_path):
    path = gtf(line(text='note "was gene_id x transcript_id y"; transcript_id "t"; gene_id "g";'))
    write_exon_lines(path, {}, tmp_path / "exons")
    assert '\tgene_id "g"; transcript_id "t"; note' in (tmp_path / "exons").read_text()


@pytest.mark.parametrize(
    "odd", [line("CDS", 15, 14), line("stop_codon", 0, 3), line("gene", ".", "."), line("region", text=""), "A title\n"]
)
def test_lines_that_are_not_used_are_left_out_with_one_warning(gtf, genome, odd):
    def products(path):
        return Genes.read(path, ["exon"], "gene_id").exon_lengths().tolist(), ref_flat_text(path)

    clean = products(gtf(CLEAN))
    path = gtf(odd, CLEAN, odd)
    assert products(path) == clean
    (warning,) = check_annotation(path, genome)
    assert "left out 2 line(s) that describe no bases, such as line 1" in warning


@pytest.mark.parametrize("odd", [line(start=0), line(start=21), line(end="2e1"), line().replace("\t", " ")])
def test_a_bad_exon_is_refused_only_for_counting(gtf, genome, odd):
    path = gtf(odd, CLEAN)
    assert len(check_annotation(path, genome)) == 1
    assert len(list(read_exons(path))) == CLEAN.count("\n")
    with pytest.raises(MpirnaError, match=r"line 1: .* Reads are counted in this line"):
        Genes.read(path, ["exon"], "gene_id")


def test_exons_without_a_transcript_make_no_intron(gtf, genome):
    path = gtf(line(text='gene_id "g";'), line(start=41, end=50, text='gene_id "g"; transcript_id "";'))
    assert splice_sites_text(path) == ""
    (warning,) = check_annotation(path, genome)
    assert "2 exon(s) have no transcript_id" in warning


def test_only_introns_on_the_genome_count(gtf, genome):
    assert count_introns(gtf(CLEAN), genome)
    elsewhere = line(contig="z") + line(start=41, end=50, contig="z")
    assert not count_introns(gtf(line(), line(start=21, end=30), line(start=91, end=110), elsewhere), genome)


def test_a_few_exons_past_the_end_stay_off_the_next_contig(gtf, genome):
    path = gtf(CLEAN, line(start=91, end=130, gene="h", strand="-"), line(start=111, end=120, gene="i", strand="-"))
    (warning,) = check_annotation(path, genome)
    assert "2 line(s) reach past a contig's end" in warning
    genes = Genes.read(path, ["exon"], "gene_id")
    assert genes.with_exons_at(genome.starts[0] + np.array([89, 90, 99, 100]), genome).tolist() == [[1, 1], [1, 2]]
    assert genes.numbers_on(genome) == {"g": 0}


@pytest.mark.parametrize("contigs", ["abc", "a" * 20], ids=["few on many contigs", "many on one"])
@pytest.mark.parametrize("kind", ["exon", "CDS"])
def test_another_build_is_refused(gtf, genome, contigs, kind):
    lines = CLEAN + "".join(line(start=111, end=120, contig=contig) for contig in contigs)
    with pytest.raises(MpirnaError, match="annotation of this genome build"):
        check_annotation(gtf(lines.replace("exon", kind)), genome)


def test_genes_left_out_are_counted_and_named(gtf):
    others = (line(kind, gene=f"p{n}") for n in range(7) for kind in ("gene", "CDS"))
    (warning,) = Genes.read(gtf(line("gene"), line(), line("CDS"), *others), ["exon"], "gene_id").warnings
    assert "7 of 8 genes have no exon line, and are left out of the counts: p0, p1, p2, p3, p4 and 2 more" in warning
    assert "'-t CDS'" in warning


@pytest.mark.parametrize("kind", ["CDS", "gene"])
def test_an_annotation_without_exons(gtf, genome, kind):
    path = gtf(line(kind), line(kind, 41, 50, "h"))
    (warning,) = check_annotation(path, genome)
    assert "no exon" in warning
    assert Genes.read(path, [kind], "gene_id").ids == ["g", "h"]
    assert splice_sites_text(path) == ""
    coding = [row.split("\t")[6:8] for row in ref_flat_text(path).splitlines()]
    assert coding == ([["10", "20"], ["40", "50"]] if kind == "CDS" else [["20", "20"], ["50", "50"]])
    with pytest.raises(MpirnaError, match=f"add '-t {kind}'"):
        Genes.read(path, ["exon"], "gene_id")
