"""Every file that names contigs is held to one rule."""

import re

import pysam
import pytest

from mpirna.errors import MpirnaError
from mpirna.formats.annotation import check_annotation
from mpirna.formats.genome import index_contig_numbers, write_genome
from mpirna.formats.sites import dbsnp
from mpirna.formats.sites.bed import read_bed
from mpirna.formats.sites.known_sites import read_known_sites

HEADER = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
RECORD = "\t1\trs1\tA\tC\t.\t.\t.\n"


def indexed_dbsnp(path, genome):
    packed = path.with_name(pysam.tabix_index(str(path), preset="vcf").rpartition("/")[2])
    return dbsnp.check_records(packed, dbsnp.survey(packed, genome).contigs, genome)


FORMATS = {
    "GTF": ("", '\t.\texon\t1\t2\t.\t+\t.\tgene_id "g"; transcript_id "t";\n', check_annotation),
    "GFF3": ("##gff-version 3\n", "\t.\texon\t1\t2\t.\t+\t.\tParent=t\n", check_annotation),
    "BED": ("", "\t0\t1\n", lambda path, genome: read_bed(path, genome).warnings),
    "sites": (HEADER, RECORD, lambda path, genome: read_known_sites([path], genome, path.with_name("store"))),
    "dbSNP": (HEADER, RECORD, lambda path, genome: dbsnp.write_mended(path, genome, path.parent)[1]),
    "indexed dbSNP": (HEADER, RECORD, indexed_dbsnp),
}


def genome_of(folder, **contigs):
    (folder / "given.fa").write_text("".join(f">{name}\n{bases}\n" for name, bases in contigs.items()))
    return write_genome(folder / "given.fa", folder / "genome.fa")


@pytest.fixture(params=FORMATS)
def check(request, tmp_path):
    header, rest, reader = FORMATS[request.param]
    genome = genome_of(
        tmp_path, chr1="A" * 1000, chrM="A" * 10, GL1="A" * 20, GL2="A" * 5, chrUn_KI270302v1="AA", ChrC="AA"
    )

    def check(contigs):
        (tmp_path / "file").write_text(header + "".join(contig + rest for contig in contigs.split()))
        return reader(tmp_path / "file", genome)

    return check


@pytest.mark.parametrize(
    ("contigs", "cause"),
    [
        ("1 1 1 GL1 GL2", "like 1, but the genome like chr1. They differ by the 'chr' prefix"),
        ("2 2 2 1 GL1", "like 1, but the genome like chr1. They differ by the 'chr' prefix"),
        ("NC_1 NC_1 GL1", "like NC_1, but the genome like chr1. Use files"),
    ],
)
def test_shared_scaffolds_hide_no_mismatch(check, contigs, cause):
    with pytest.raises(MpirnaError, match=cause):
        check(contigs)


@pytest.mark.parametrize(("contigs", "words"), [("chr1 chr2 chr2 chr3", "dropped 3 "), ("GL1 GL1 chrUn", "like chrUn")])
def test_a_file_for_more_than_the_genome_gets_one_warning(check, contigs, words):
    (warning,) = check(contigs)
    assert words in warning


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("MT", "chrM"),
        ("chrMT", "chrM"),
        ("Mito", "chrM"),
        ("KI270302.1", "chrUn_KI270302v1"),
        ("Pt", "ChrC"),
        ("1", "chr1"),
    ],
)
def test_a_contig_under_another_name_is_refused_except_in_a_catalogue_of_variants(check, request, theirs, ours):
    if re.search("sites|dbSNP", request.node.callspec.params["check"]):
        assert f"The genome has {ours}" in check(f"chr1 chr1 {theirs}")[0]
    else:
        with pytest.raises(MpirnaError, match=f"are on {theirs}, which the genome calls {ours}"):
            check(f"chr1 chr1 {theirs}")


def test_a_file_for_a_part_of_the_genome_gets_none(check):
    assert check("GL1") == []


def test_an_index_may_lack_only_contigs_of_n(tmp_path):
    genome = genome_of(tmp_path, gap="NN", a="AC", b="NNG")
    assert index_contig_numbers("index", [("a", 2), ("b", 3)], genome).tolist() == [1, 2]
    with pytest.raises(MpirnaError, match="missing in the index but b"):
        index_contig_numbers("index", [("a", 2)], genome)
