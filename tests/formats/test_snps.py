import numpy as np
import pytest

from mpirna.errors import MpirnaError
from mpirna.formats.genome import write_genome
from mpirna.formats.sites import snps
from mpirna.formats.sites.snps import Genotypes, Snps, read_snps, samples_in

HEADER = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ta\tb c\td\n"
RECORDS = """two 2 rs2 C T . PASS . GT:PS 0|1:7 1|0:9 ./.
one 1 . A g . . . GT:DP:PS 1/1:3:. 0/1 0|1:5:12
one 2 indel C CA . PASS . GT 0/1 0/1 0/1
one 3 many G A,C . PASS . GT 0/1 0/1 0/1
one 4 split T A . PASS . GT 0/1 0/0 0/0
one 4 split T C . PASS . GT 0/0 0/1 0/0
one 5 filtered A C . LowQual . GT 0/1 0/1 0/1
one 6 haploid C G . PASS . GT 1 0 0/0/1
""".replace(" ", "\t")


@pytest.fixture
def read(tmp_path):
    (tmp_path / "given.fa").write_text(">one\nACGTACGT\n>two\nACGT\n")
    genome = write_genome(tmp_path / "given.fa", tmp_path / "genome.fa")

    def read(text, samples):
        (tmp_path / "vcf").write_bytes(text.encode())
        read_snps(tmp_path / "vcf", samples, genome, tmp_path)
        return Snps.open(tmp_path).described(genome)

    return read


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("at_once", [0, 1000])
def test_genotypes_come_in_the_genomes_order_with_their_phase(read, tmp_path, monkeypatch, newline, at_once):
    monkeypatch.setattr(snps, "_GENOTYPES_AT_ONCE", at_once)
    found = read((HEADER + RECORDS).replace("\n", newline), [1, 2])
    assert samples_in(tmp_path / "vcf", "") == ["a", "b c", "d"]
    assert found == [("one", 1, ".", "A", "G"), ("one", 6, "haploid", "C", "G"), ("two", 2, "rs2", "C", "T")]
    second, third = (Genotypes.of(tmp_path, number) for number in (0, 1))
    assert second.genotypes.tolist() == [snps.UNPHASED, snps.HOM_REF, snps.ALT_FIRST]
    assert third.genotypes.tolist() == [snps.ALT_SECOND, snps.MISSING, snps.MISSING]
    assert np.array([second.phase_sets, third.phase_sets]).tolist() == [[0, 0, 9], [12, 0, 0]]


def test_sites_alone_include_the_filtered(read):
    assert [snp[2] for snp in read(HEADER + RECORDS, [])] == [".", "filtered", "haploid", "rs2"]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ("one\t1\t.\tA\tC\n", "line 3: it has fewer than 8"),
        ("one\tx\t.\tA\tC\t.\t.\t.\n", "line 3: POS"),
        ("one\t1\t.\tA\tC\t.\t.\t.\tGT\t0/1\n", "line 3: it has fewer samples"),
        (RECORDS.replace("\tC\t", "\tT\t").replace("\tA\t", "\tG\t"), "same build"),
        (RECORDS.replace("one", "chrone").replace("two", "chrtwo"), "'chr' prefix"),
        ("", "no passing SNP"),
    ],
)
def test_bad_files_are_refused(read, records, message):
    with pytest.raises(MpirnaError, match=message):
        read(HEADER + records, [2])
