"""Data sets, and running mpirna and the serial pipeline on them."""

import gzip
import json
import os
import re
import subprocess
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pysam
import pytest
from xopen import xopen

from benchmarks.concordance import Comparison
from mpirna.formats.genome import write_genome
from mpirna.report.trace import read_trace
from mpirna.simulation.sample import SampleRecipe, SimulatedSample, simulate_sample
from mpirna.simulation.toy_genome import write_toy_genome
from tests import warm_start
from tests.once import made_once, name_for

ROOT = Path(__file__).parents[1]
MPIRNA = ROOT / "bin" / "mpirna"


def thorough(*values):
    return pytest.param(*values, marks=pytest.mark.thorough)


def command(ranks, *arguments, program=(MPIRNA,)):
    mpirun = ["mpirun", "-np", ranks] if ranks else []
    return list(map(str, [*mpirun, *program, *arguments]))


def environment(limits=None, **variables):
    return os.environ | {"MPIRNA_LIMITS": json.dumps(limits or {})} | variables


def mpirna(ranks, *arguments, limits=None, check=True, seconds=600, **variables):
    """Zero ranks means no mpirun."""
    # Other variables may change how Python starts, or what its imports find.
    can_start_warm = all(name == "PATH" or name.startswith("MPIRNA_") for name in variables)
    words = command(ranks, *arguments, program=warm_start.program() if can_start_warm else [MPIRNA])
    result = subprocess.run(
        words, env=environment(limits, **variables), capture_output=True, text=True, timeout=seconds
    )
    assert not check or result.returncode == 0, result.stderr
    return result


def run_stock(*words, cwd=None, **variables):
    """A stock tool, or a script of them."""
    variables = os.environ | {"JAVA_TOOL_OPTIONS": os.environ.get("STOCK_JAVA_OPTIONS", "")} | variables
    done = subprocess.run(list(map(str, words)), cwd=cwd, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def refusal(ranks, *arguments, status=1, **more):
    """The one message of a run that fails."""
    result = mpirna(ranks, *arguments, check=False, **more)
    assert (result.returncode, result.stderr.count("mpirna: error:")) == (status, 1), result.stderr
    assert "Traceback" not in result.stderr
    return result.stderr.partition("mpirna: error: ")[2]


def eventually(condition, seconds=60, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(pause)
    return holds


def vcf_records(path):
    with gzip.open(path, "rt") as vcf:
        return [line for line in vcf if not line.startswith("#")]


def bam_records(path):
    """In file order, with tags in a fixed order and without the PG tag that Picard adds."""
    with pysam.AlignmentFile(str(path)) as bam:
        lines = [record.to_string().split("\t") for record in bam]
    return [(*fields[:11], *sorted(tag for tag in fields[11:] if tag[:2] != "PG")) for fields in lines]


def metrics_rows(path):
    return path.read_text().partition("DuplicationMetrics\n")[2].partition("\n\n")[0].strip()


def assert_same_records(one, other, texts=("pass1.SJ.out.tab", "SJ.out.tab", "duplicates.txt")):
    assert vcf_records(one["vcf.gz"]) == vcf_records(other["vcf.gz"]) != []
    assert bam_records(one["bam"]) == bam_records(other["bam"])
    for suffix in texts:
        assert one[suffix].read_text() == other[suffix].read_text()


def assert_concordant(serial_vcf, our_vcf):
    comparison = Comparison.of(serial_vcf, our_vcf)
    assert comparison.shared
    assert comparison.union - len(comparison.shared) <= max(1, comparison.union // 100), comparison


def lines_of(path):
    return gzip.decompress(path.read_bytes()).splitlines(keepends=True)


def part(reads, folder, name, start, stop):
    """Some reads of a pair of files, as plain files."""
    paths = [folder / f"{name}_{mate}.fq" for mate in range(len(reads))]
    for path, source in zip(paths, reads, strict=True):
        path.write_bytes(b"".join(lines_of(source)[4 * start : 4 * stop]))
    return paths


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@dataclass
class Output:
    folder: Path
    messages: str
    sample: str = "S"

    def __getitem__(self, suffix):
        return self.folder / "samples" / self.sample / f"{self.sample}.{suffix}"

    def of(self, sample):
        return Output(self.folder, self.messages, sample)

    def stages(self):
        return {task.stage for task in read_trace(self.folder / "trace.h5")}


def run_once(work, ranks, *arguments, limits=None, **variables):
    """Each distinct run is made once. It returns the output folder and the messages."""

    def run(folder):
        (folder / "messages").write_text(
            mpirna(ranks, *arguments, "--out", folder / "out", limits=limits, **variables).stderr
        )

    folder = made_once(work / name_for("run", ranks, arguments, limits or {}), run)
    return folder / "out", (folder / "messages").read_text()


@dataclass
class Dataset:
    work: Path
    gatk: Path
    genome: Path
    gtf: Path
    reads: list
    known_sites: Path | None = None
    quality_offset: int = 33

    @classmethod
    def simulated(cls, work, gatk):
        """Paired reads, some of whose mates are short junk, so that lone reads lie among the pairs."""
        fasta, gtf, sample = work / "toy.fa", work / "toy.gtf", SimulatedSample.at(work)

        def simulate(_):
            write_toy_genome(fasta, work / "all.gtf", gtf, seed=5)
            simulate_sample(write_genome(fasta, work / "clean.fa"), work / "all.gtf", SampleRecipe(8000, 5), work)
            lines = gzip.decompress(sample.reads[1].read_bytes()).split(b"\n")
            for record in np.random.default_rng(5).choice(8000, 600):
                lines[4 * record + 1], lines[4 * record + 3] = b"N" * 12, b"#" * 12
            sample.reads[1].write_bytes(gzip.compress(b"\n".join(lines), 1))

        return cls(made_once(work, simulate), gatk, fasta, gtf, list(sample.reads), sample.known_sites)

    @cached_property
    def index(self):
        options = ["--genome", self.genome, "--gtf", self.gtf]
        return made_once(self.work / "index", lambda out: mpirna(0, "index", *options, "--out", out))

    @cached_property
    def plain_genome(self):
        def unpack(folder):
            with xopen(self.genome, "rb") as source:
                (folder / "genome.fa").write_bytes(source.read())
            run_stock("samtools", "faidx", folder / "genome.fa")
            run_stock("samtools", "dict", "-o", folder / "genome.dict", folder / "genome.fa")

        return made_once(self.work / "plain", unpack) / "genome.fa"

    @property
    def serial(self):
        return self.serial_run(*self.reads)

    def serial_run(self, *inputs, sample="S", index=None, **variables):
        """The output folder of the stock serial pipeline."""
        settings = {"GATK": str(self.gatk), "KNOWN_SITES": str(self.known_sites or "")}
        settings |= {"QUALITY_OFFSET": str(self.quality_offset)} | variables
        script = [ROOT / "benchmarks" / "serial.sh", self.plain_genome, index or self.index, sample]
        name = name_for("serial", inputs, sample, index, settings)
        return made_once(self.work / name, lambda out: run_stock(*script, out, *inputs, **settings))

    def stock_gatk(self, tool, *arguments, cwd):
        run_stock(self.gatk, tool, "-R", self.plain_genome, *arguments, cwd=cwd)

    @property
    def reference(self):
        known = ["--known-sites", self.known_sites] if self.known_sites else []
        return ["--genome", self.genome, "--gtf", self.gtf, "--index", self.index, *known]

    def arguments(self, out):
        return ["call", *self.reference, "--reads", *self.reads, "--sample", "S", "--out", out]

    def call(self, ranks, *options, **limits):
        """The data set's reads, unless `options` name others."""
        inputs = [] if {"--samples", "--reads", "--bam"} & set(options) else ["--reads", *self.reads]
        inputs += [] if "--samples" in options else ["--sample", "S"]
        return Output(*run_once(self.work, ranks, "call", *self.reference, *inputs, *options, limits=limits))


class PublicData(dict):
    def __init__(self, root, work, gatk):
        self.root = root
        for name, genome, gtf, reads, known_sites, offset in [
            ("gm12878", "genome.fa.gz", "genes.gtf", "ENCSR000COQ1_?.fastq.gz", "known_sites.1000g.vcf.gz", 64),
            ("airway", "genome.fa.gz", "genes.gtf", "SRR1039508_R?.fastq.gz", None, 33),
            ("fly", "genome.fa", "genes.gtf", "sample1_R?.fastq.gz", None, 33),
            ("yeast", "genome.fa.gz", "genes.gtf.gz", "*.txt", None, 64),
        ]:
            folder = root / name
            (work / name).mkdir(exist_ok=True)
            known = known_sites and folder / known_sites
            self[name] = Dataset(
                work / name, gatk, folder / genome, folder / gtf, sorted(folder.glob(reads)), known, offset
            )


def without_qd(records):
    """GATK replaces a high one by a random number."""
    return [re.sub(r";QD=[\d.]+", "", record) for record in records]


def stock_cohort(gatk, genome, gvcfs, folder):
    """The records that the stock tools make of whole gVCF files."""
    inputs = [word for gvcf in gvcfs for word in ("-V", gvcf)]
    filters = ["--filter-name", "FS", "--filter", "FS > 30.0", "--filter-name", "QD", "--filter", "QD < 2.0"]
    for step in (
        ["CombineGVCFs", *inputs, "-O", "all.g.vcf.gz"],
        ["GenotypeGVCFs", "-V", "all.g.vcf.gz", "-O", "raw.vcf.gz", "-stand-call-conf", 20],
        ["VariantFiltration", "-V", "raw.vcf.gz", "-O", "all.vcf.gz", "--window", 35, "--cluster", 3, *filters],
    ):
        run_stock(gatk, *step, "-R", genome, cwd=folder)
    return vcf_records(folder / "all.vcf.gz")
