"""The commands of the README and the guide, on two ranks in place of twenty. test_install.py has those that install."""

import gzip
import re
import shutil
import subprocess

import pandas as pd
import pytest

from mpirna.cli.main import COMMANDS
from mpirna.formats.genome import Genome
from mpirna.simulation.droplets import Droplets, simulate_droplets
from tests.clusters.results import results_in
from tests.pipelines import ROOT, environment, lines_of, mpirna, vcf_records
from tests.product.manual import GUIDE_COMMANDS, blocks_in
from tests.studies import PATH, Counted, write_sheet

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


@pytest.fixture
def folder(toy, plate, tmp_path):
    """With the files that the commands name."""
    for name, source in {"genome.fa.gz": toy.genome, "genes.gtf.gz": toy.gtf}.items():
        (tmp_path / name).write_bytes(gzip.compress(source.read_bytes()))
    for name, (start, stop) in {"liver": (0, 800), "lung_L1": (800, 1200), "lung_L2": (1200, 1600)}.items():
        for mate, lines in enumerate(map(lines_of, toy.reads), 1):
            (tmp_path / f"{name}_R{mate}.fastq.gz").write_bytes(gzip.compress(b"".join(lines[4 * start : 4 * stop])))
    shutil.copy(toy.known_sites, tmp_path / "dbsnp.vcf.gz")
    shutil.copy(plate.sheet, tmp_path / "plate.csv")
    return tmp_path


def run(blocks, folder, **variables):
    script, variables = "".join(blocks).replace("-np 20", "-np 2"), environment(PATH=PATH, **variables)
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script], cwd=folder, env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.thorough
def test_the_readme(folder, studies):
    fly = studies["fly"]
    for target in (ROOT / "bin", fly.data.genome, fly.data.gtf):
        (folder / target.name).symlink_to(target)
    write_sheet(folder / "flies.csv", fly.samples.items())
    printed = run(blocks_in("README.md", "sh"), folder, PYTEST_ADDOPTS="--collect-only")
    assert "variants planted in exons" in printed
    assert "tests collected" in printed
    assert vcf_records(folder / "results/samples/liver/liver.vcf.gz")
    assert len(Counted(folder / "counts", "").counts) == 4
    (shown,) = blocks_in("README.md", "text")
    assert all(line in printed.replace(f"{folder}/", "") for line in shown.splitlines()), printed


@pytest.mark.thorough
def test_the_guide(folder, toy, plate):
    rows = [(name, files, ("control", "treated")[n % 2]) for n, (name, files) in enumerate(plate.samples.items())]
    write_sheet(folder / "study.csv", rows, ("sample", "fastq_1", "fastq_2", "condition"))
    (folder / "test.py").write_text(*blocks_in("docs/guide.md", "python"))
    (folder / "cohort.csv").write_text(*blocks_in("docs/guide.md", "csv"))
    simulate_droplets(Genome.open(toy.work / "clean.fa"), toy.gtf, Droplets(5000, 20, 100, 100), folder)
    (folder / "fastq").mkdir()
    for read in ("R1", "R2"):
        (folder / f"{read}.fastq.gz").rename(folder / f"fastq/blood_S1_L001_{read}_001.fastq.gz")
    (folder / "barcodes").mkdir()
    (folder / "barcodes/3M-february-2018.txt.gz").write_bytes(gzip.compress((folder / "barcodes.txt").read_bytes()))
    (folder / "bulk").mkdir()
    for file in folder.glob("liver_R?.fastq.gz"):
        shutil.copy(file, folder / "bulk")
    printed = run([*GUIDE_COMMANDS, "python test.py\n"], folder, MULTIQC_NO_VERSION_CHECK="true")
    assert "liver, lung: --known-sites changed, so redoing recalibration, calling, filtering" in printed
    assert vcf_records(folder / "cohort/cohort.vcf.gz")
    assert pd.read_csv(folder / "treated_vs_control.csv").pvalue.between(0, 1).sum() > 10
    assert sum(Counted(folder / "piped", "").counts["liver"].values()) > 100
    for name in (
        "results/samples/liver/liver.vcf.gz",
        "all/samples/liver/liver.vcf.gz",
        "all/counts.csv",
        "all/transcript_counts.csv",
        "study/variants.tsv",
        "study/identity.csv",
        "counts/counts.h5ad",
        "counts/report.html",
        "cells/counts.h5ad",
        "cells/samples/blood/filtered/matrix.mtx.gz",
        "multiqc_report.html",
    ):
        assert (folder / name).stat().st_size


@pytest.fixture
def study(folder):
    rows = [(name, [f"{name}_R1.fastq.gz", f"{name}_R2.fastq.gz"]) for name in ("liver", "lung_L1")]
    write_sheet(folder / "study.csv", rows)
    return folder


@pytest.mark.thorough
def test_the_file_of_settings(study):
    (study / "project.toml").write_text(*blocks_in("docs/scripting.md", "toml"))
    run([*blocks_in("docs/scripting.md", "sh"), "mpirna call --params project.toml"], study)
    assert results_in(study / "again") == results_in(study / "counts")
    assert (study / "counts/transcript_counts.csv").exists()
    assert "LowDepth" in "".join(vcf_records(study / "calls/samples/liver/liver.vcf.gz"))


@pytest.mark.thorough
def test_the_snakemake_recipe_runs_once_and_again_only_after_a_change(study):
    shutil.copytree(ROOT / "examples/snakemake", study, dirs_exist_ok=True)
    printed = run(["snakemake --cores 2"], study)
    assert (printed.count("on 2 ranks"), printed.count("Building the STAR index")) == (2, 1)
    assert vcf_records(study / "results/call/samples/liver/liver.vcf.gz")
    assert (study / "results/count/transcript_counts.csv").exists()

    def times():
        return {path: path.stat().st_mtime_ns for path in (study / "results").rglob("*")}

    before = times()
    assert "Nothing to be done" in run(["snakemake --cores 2"], study)
    assert times() == before

    counts = results_in(study / "results/count")["counts.h5ad"]
    with (study / "params.toml").open("a") as params:
        params.write("min_depth = 3\n")
    printed = run(["snakemake --cores 2"], study)
    assert "--min-depth changed, so redoing filtering" in printed
    assert results_in(study / "results/count")["counts.h5ad"] == counts
    assert not list(study.glob("results/*/previous"))


def test_the_reference_has_every_command_and_flag():
    reference = (ROOT / "docs/reference.md").read_text()
    for command in COMMANDS:
        flags = re.findall(r"^  (--[\w-]+)", mpirna(0, command, "--help").stdout, re.MULTILINE)
        assert not [word for word in [f"mpirna {command}", *flags] if not re.search(rf"{word}(?![\w-])", reference)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
