"""Data sets, and running mpirna and the serial pipeline on them."""

import gzip
import json
import os
import subprocess
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pysam
from xopen import xopen

from mpirna.formats.genome import write_genome
from mpirna.simulation.sample import Recipe, simulate_sample
from mpirna.simulation.toy_genome import write_toy_genome

ROOT = Path(__file__).parents[1]
MPIRNA = ROOT / "bin" / "mpirna"
# The runs are short, and the JVM's slower compiler would not repay its time.
QUICK_JVM = "-XX:TieredStopAtLevel=1"


def command(ranks, *arguments):
    return [*(["mpirun", "-np", str(ranks)] if ranks else []), str(MPIRNA), *map(str, arguments)]


def environment(limits=None, **variables):
    return os.environ | {"MPIRNA_LIMITS": json.dumps(limits or {}), "MPIRNA_JAVA_OPTIONS": QUICK_JVM} | variables


def mpirna(ranks, *arguments, limits=None, check=True, **variables):
    """Zero ranks means no mpirun."""
    result = subprocess.run(
        command(ranks, *arguments),
        env=environment(limits, **variables),
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert not check or result.returncode == 0, result.stderr
    return result


def vcf_records(path):
    with gzip.open(path, "rt") as vcf:
        return [line for line in vcf if not line.startswith("#")]


def bam_records(path):
    """In file order, with tags in a fixed order and without the PG tag that Picard adds."""
    with pysam.AlignmentFile(str(path)) as bam:
        lines = [record.to_string().split("\t") for record in bam]
    return [(*fields[:11], *sorted(tag for tag in fields[11:] if tag[:2] != "PG")) for fields in lines]


@dataclass
class Output:
    folder: Path
    messages: str
    sample: str = "S"

    def __getitem__(self, suffix):
        return self.folder / "samples" / self.sample / f"{self.sample}.{suffix}"


@dataclass
class Dataset:
    work: Path
    gatk: Path
    genome: Path
    gtf: Path
    reads: list
    known_sites: Path | None = None
    quality_offset: int = 33
    _outputs: dict = field(default_factory=dict)

    @classmethod
    def simulated(cls, work, gatk):
        """Paired reads, some of whose mates are short junk, so that lone reads lie among the pairs."""
        fasta, gtf = work / "toy.fa", work / "toy.gtf"
        write_toy_genome(fasta, work / "all.gtf", gtf, seed=5)
        sample = simulate_sample(write_genome(fasta, work / "clean.fa"), work / "all.gtf", Recipe(8000, 5), work)
        lines = gzip.decompress(sample.reads[1].read_bytes()).split(b"\n")
        for record in np.random.default_rng(5).choice(8000, 600):
            lines[4 * record + 1], lines[4 * record + 3] = b"N" * 12, b"#" * 12
        sample.reads[1].write_bytes(gzip.compress(b"\n".join(lines), 1))
        return cls(work, gatk, fasta, gtf, list(sample.reads), sample.known_sites)

    @cached_property
    def index(self):
        mpirna(0, "index", "--genome", self.genome, "--gtf", self.gtf, "--out", self.work / "index")
        return self.work / "index"

    @cached_property
    def plain_genome(self):
        path = self.work / "genome.fa"
        with xopen(self.genome, "rb") as source:
            path.write_bytes(source.read())
        subprocess.run(["samtools", "faidx", path], check=True)
        subprocess.run(["samtools", "dict", "-o", path.with_suffix(".dict"), path], check=True)
        return path

    @cached_property
    def serial(self):
        """The output folder of the stock serial pipeline."""
        out = self.work / "serial"
        variables = {"GATK": str(self.gatk), "KNOWN_SITES": str(self.known_sites or "")}
        variables |= {
            "QUALITY_OFFSET": str(self.quality_offset),
            "JAVA_TOOL_OPTIONS": QUICK_JVM,
            "THREADS": "2",
        }
        script = [ROOT / "benchmarks" / "serial.sh", self.plain_genome, self.index, "S", out, *self.reads]
        subprocess.run(script, env=os.environ | variables, check=True)
        return out

    def arguments(self, out):
        known = ["--known-sites", self.known_sites] if self.known_sites else []
        inputs = [
            "--genome",
            self.genome,
            "--gtf",
            self.gtf,
            "--index",
            self.index,
            "--reads",
            *self.reads,
            *known,
        ]
        return ["call", *inputs, "--sample", "S", "--out", out]

    def call(self, ranks, *options, **limits):
        """Each distinct run is made once."""
        key = (ranks, options, tuple(limits.items()))
        if key not in self._outputs:
            out = self.work / f"out{len(self._outputs)}"
            self._outputs[key] = Output(out, mpirna(ranks, *self.arguments(out), *options, limits=limits).stderr)
        return self._outputs[key]


class PublicData(dict):
    def __init__(self, root, work, gatk):
        self.root = root
        for name, genome, gtf, reads, known_sites, offset in [
            (
                "gm12878",
                "genome.fa.gz",
                "genes.gtf",
                "ENCSR000COQ1_?.fastq.gz",
                "known_sites.1000g.vcf.gz",
                64,
            ),
            ("airway", "genome.fa.gz", "genes.gtf", "SRR1039508_R?.fastq.gz", None, 33),
            ("fly", "genome.fa", "genes.gtf", "sample1_R?.fastq.gz", None, 33),
            ("yeast", "genome.fa.gz", "genes.gtf.gz", "*.txt", None, 64),
        ]:
            folder = root / name
            (work / name).mkdir()
            known = known_sites and folder / known_sites
            self[name] = Dataset(
                work / name, gatk, folder / genome, folder / gtf, sorted(folder.glob(reads)), known, offset
            )
