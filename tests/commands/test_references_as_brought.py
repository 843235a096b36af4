"""References that the stock tools take give those tools' results."""

import re
import shutil

import pysam
import pytest

from tests.pipelines import Output, assert_same_records, mpirna, refusal, vcf_records
from tests.studies import PATH, Counted


def count(plate, folder, *options):
    arguments = ["--genome", plate.data.genome, "--reads", *plate.samples["cell1"], "--out", folder / "out"]
    return Counted(folder / "out", mpirna(0, "count", *arguments, *options, PATH=PATH).stderr)


def test_hisat2_with_contigs_of_only_n_and_htseq_with_exons_without_a_strand(plate, tmp_path):
    genome, gtf = tmp_path / "genome.fa", tmp_path / "genes.gtf"
    genome.write_text(re.sub(r">(\w+)", r">gap_\1\nNNNNNNNN\n>\1", plate.data.genome.read_text()))
    gtf.write_text(re.sub(r'\t[+-](\t.\tgene_id "G24")', r"\t.\1", plate.gtf.read_text()))
    options = ["--genome", genome, "--gtf", gtf, "--aligner", "hisat2", "--counter", "htseq", "--keep-bam"]
    ours = count(plate, tmp_path, *options, "--strandedness", "reverse")
    reverse, both = (
        plate.serial(plate.samples["cell1"], "hisat2", "htseq", strands).counts_and_totals("htseq")[0]
        for strands in ("reverse", "unstranded")
    )
    assert both["G24"] > reverse["G24"]
    assert ours.counts["cell1"] == reverse | {"G24": both["G24"]}
    assert "1 gene(s) have no strand, so htseq-count counts their reads of both: G24" in ours.messages
    with pysam.AlignmentFile(str(ours.folder / "samples/cell1/cell1.bam")) as bam:
        assert {read.next_reference_name for read in bam} - {None} == {"chr1", "chr2", "chr3"}


@pytest.mark.parametrize("kind", ["CDS", pytest.param("gene", marks=pytest.mark.thorough)])
def test_an_annotation_without_exons_gives_the_counts_of_an_index_without_annotation(plate, tmp_path, kind):
    (gtf := tmp_path / "genes.gtf").write_text(plate.gtf.read_text().replace("\texon\t", f"\t{kind}\t"))
    ours = count(plate, tmp_path, "--gtf", gtf, f"--featurecounts-args=-t {kind}")
    mpirna(0, "index", "--genome", plate.data.genome, "--out", tmp_path / "index")
    plain = count(plate, tmp_path / "plain", "--gtf", plate.gtf, "--index", tmp_path / "index", "--index-as-is")
    assert ours.counts == plain.counts
    assert sum(ours.counts["cell1"].values()) > 100


@pytest.mark.thorough
def test_index_call_and_rna_metrics_without_exons(toy, plate, tmp_path):
    (gtf := tmp_path / "genes.gtf").write_text(plate.gtf.read_text().replace("\texon\t", "\tCDS\t"))
    mpirna(0, "index", "--genome", toy.genome, "--gtf", gtf, "--out", tmp_path / "index")
    options = ["--gtf", gtf, "--index", tmp_path / "index", "--featurecounts-args=-t CDS"]
    assert count(plate, tmp_path, *options, "--rna-metrics").totals("cell1", "picard")["coding_bases"] > 0
    options += ["--genome", toy.genome, "--reads", *toy.reads, "--sample", "S", "--gene-counts"]
    mpirna(2, "call", *options, "--out", tmp_path / "call")
    assert vcf_records(Output(tmp_path / "call", "")["vcf.gz"])
    assert sum(Counted(tmp_path / "call", "").counts["S"].values()) > 100


@pytest.mark.thorough
def test_dbsnp_is_refused_for_its_true_fault(toy, tmp_path):
    header = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
    records = [f"chr1\t{position}\trs1\tA\tC\t.\t.\t.\n" for position in (5, 9)]
    (tmp_path / "unsorted.vcf").write_text(header + "".join(reversed(records)))
    (tmp_path / "header.vcf").write_text(header.replace("#CHROM", "##INFO=<ID=X>\n#CHROM") + "".join(records))
    pysam.tabix_index(str(tmp_path / "header.vcf"), preset="vcf")
    arguments = [*toy.arguments(tmp_path / "out"), "--dry-run", "--dbsnp"]
    assert "unsorted.vcf: GATK cannot read it. Sort it" in refusal(2, *arguments, tmp_path / "unsorted.vcf")
    assert "header.vcf.gz: GATK cannot read it. Correct" in refusal(2, *arguments, tmp_path / "header.vcf.gz")


@pytest.mark.thorough
def test_what_the_index_command_prepared_is_found_again_by_content(toy, tmp_path):
    sites = ["--known-sites", toy.known_sites, "--dbsnp", toy.known_sites]
    mpirna(0, "index", "--genome", toy.genome, "--gtf", toy.gtf, *sites, "--out", tmp_path / "index")
    genome, gtf, known, _ = (
        shutil.copy(path, tmp_path) for path in (toy.genome, toy.gtf, toy.known_sites, f"{toy.known_sites}.tbi")
    )
    reference = [
        "--genome",
        genome,
        "--gtf",
        gtf,
        "--known-sites",
        known,
        "--dbsnp",
        known,
        "--index",
        tmp_path / "index",
    ]
    mpirna(2, "call", *reference, "--reads", *toy.reads, "--sample", "S", "--gene-counts", "--out", tmp_path / "out")
    assert_same_records(Output(tmp_path / "out", ""), toy.call(2, "--dbsnp", toy.known_sites))
    assert not list((tmp_path / "out/index/prepared").glob("*/"))
