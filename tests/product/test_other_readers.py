"""MultiQC, bcftools and samtools on an output folder as it is."""

import json
import shutil
import subprocess
import sys

import pysam
import pytest

from tests.pipelines import part, vcf_records
from tests.studies import Counted, write_sheet

NAMES = ["liver 1, é", "b"]


@pytest.fixture(scope="module")
def cohort(toy, tmp_path_factory):
    """With every kind of output."""
    folder = tmp_path_factory.mktemp("cohort")
    rows = [(name, part(toy.reads, folder, n, 1000 * n, 1000 * n + 1000)) for n, name in enumerate(NAMES)]
    options = ["--joint", "--gene-counts", "--keep-recalibrated", "--dbsnp", toy.known_sites]
    return toy.call(2, "--samples", write_sheet(folder / "sheet", rows), *options, "--editing-sites", toy.known_sites)


@pytest.mark.thorough
def test_multiqc_finds_each_samples_results(cohort, plate, tmp_path):
    counted = plate.count(2)
    folders = [shutil.copytree(run.folder, tmp_path / name) for name, run in (("called", cohort), ("counted", counted))]
    multiqc = [sys.executable, "-m", "multiqc", "--no-version-check", "--no-ai", "--no-report", "--strict"]
    done = subprocess.run([*multiqc, *folders], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads((tmp_path / "multiqc_data/multiqc_data.json").read_text())["report_saved_raw_data"]
    qc = Counted(cohort.folder, "").qc

    def ours(column, rows):
        return {name: pytest.approx(float(row[column]), abs=1e-5) for name, row in rows.items()}

    def theirs(table, column):
        return {name.removesuffix(".duplicates"): row[column] for name, row in found[table].items()}

    assert theirs("multiqc_star", "uniquely_mapped") == ours("uniquely_mapped", qc | counted.qc)
    assert theirs("multiqc_featurecounts", "Assigned") == ours("counted_reads", qc | counted.qc)
    assert theirs("multiqc_picard_dups", "PERCENT_DUPLICATION") == ours("duplicate_share", qc)
    sources = (tmp_path / "multiqc_data/multiqc_sources.txt").read_text().splitlines()
    tables = {line.split("\t")[2] for line in sources if line.startswith("GATK")}
    assert tables == {f"{name}.recal.table" for name in NAMES}


def quietly(*words):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), words
    return done.stdout


def test_bcftools_and_samtools_read_every_output_without_a_warning(cohort, toy, plate):
    folders = [cohort.folder, toy.call(2).folder, plate.count(2, "--keep-bam").folder]
    vcfs, bams = ([path for folder in folders for path in folder.rglob(pattern)] for pattern in ("*.vcf.gz", "*.bam"))
    assert (len(vcfs), len(bams)) == (6, 9)
    for vcf in vcfs:
        # Only a conversion makes bcftools parse every field.
        quietly("bcftools", "view", "-Ob", "-o", "/dev/null", vcf)
        assert quietly("bcftools", "view", "-H", "-r", "chr1,chr2,chr3", vcf).count("\n") == len(vcf_records(vcf)) > 0
    for bam in bams:
        quietly("samtools", "quickcheck", bam)
        records = quietly("samtools", "view", "-h", bam, "chr1", "chr2", "chr3").splitlines()
        assert sum(not line.startswith("@") for line in records) == int(quietly("samtools", "view", "-c", bam)) > 0
        with pysam.AlignmentFile(str(bam)) as file:
            assert [set(group) for group in file.header["RG"]] == [{"ID", "SM", "LB", "PL", "PU"}]
