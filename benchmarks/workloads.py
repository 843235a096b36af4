"""The benchmarks' inputs, made once in a work folder and then reused."""

import gzip
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks import b2
from benchmarks.b2_alignments import write_alignments
from mpirna.formats.files import atomic
from mpirna.formats.genome import Genome, write_genome
from mpirna.simulation.sample import SampleRecipe, SimulatedSample, simulate_sample

MPIRNA = [sys.executable, "-m", "mpirna"]
RECIPES = {
    "b1": SampleRecipe(),
    "deep-gene": SampleRecipe(deep_share=0.3),
    "deep-gene-x10": SampleRecipe(pairs=10_000_000, deep_share=0.3),
    "tenth-of-genes": SampleRecipe(gene_share=0.1),
}
B2_RECIPES = {
    "b2": SampleRecipe(),
    "b2-x10": SampleRecipe(pairs=10_000_000),
    "b2-aligned": SampleRecipe(pairs=50_000_000),
}
B2_BYTES = {"b2": 25 * 10**9, "b2-x10": 30 * 10**9, "b2-aligned": 55 * 10**9}
"""Of free disk, for what is still to be made and one run."""
NAMES = [*RECIPES, *B2_RECIPES, "gm12878", "airway"]


@dataclass(frozen=True)
class Workload:
    genome: Path
    index: Path
    reads: tuple[Path, ...]
    known_sites: Path | None
    truth: Path | None = None
    quality_offset: int = 33
    gtf: Path | None = None

    @property
    def inputs(self) -> list[object]:
        """As mpirna's options."""
        return ["--bam" if self.reads[0].suffix == ".bam" else "--reads", *self.reads]

    @property
    def reference(self) -> list[object]:
        """As mpirna's options."""
        annotation = ["--gtf", self.gtf] if self.gtf else []
        known_sites = ["--known-sites", self.known_sites] if self.known_sites else []
        return ["--genome", self.genome, "--index", self.index, *annotation, *known_sites]

    @property
    def input_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.reads)


def prepare_workload(name: str, data: Path, work: Path) -> Workload:
    if name == "gm12878":
        source = data / name
        genome, index = _reference([source / "genome.fa.gz"], source / "genes.gtf", work / "gm12878-reference")
        reads = tuple(sorted(source.glob("ENCSR000COQ1_?.fastq.gz")))
        known_sites = source / "known_sites.1000g.vcf.gz"
        return Workload(genome.fasta, index, reads, known_sites, quality_offset=64, gtf=source / "genes.gtf")
    if name == "airway":
        source = data / name
        genome, index = _reference([source / "genome.fa.gz"], source / "genes.gtf", work / "airway-reference")
        reads = tuple(sorted(source.glob("SRR1039508_R?.fastq.gz")))
        return Workload(genome.fasta, index, reads, known_sites=None, gtf=source / "genes.gtf")
    if name in B2_RECIPES:
        return _b2(name, data, work)
    genome, index, gtf = human_reference(data, work)
    sample = SimulatedSample.at(made_once(work / name, lambda out: simulate_sample(genome, gtf, RECIPES[name], out)))
    return Workload(genome.fasta, index, sample.reads, sample.known_sites, sample.truth, gtf=gtf)


def human_reference(data: Path, work: Path) -> tuple[Genome, Path, Path]:
    """The genome, its STAR index and its annotation."""
    gtf = data / "human/genes.gtf.gz"
    return *_reference([data / "human/chr20.fa.gz", data / "human/chrX_70M.fa.gz"], gtf, work / "human"), gtf


def made_once(folder: Path, fill: Callable[[Path], object]) -> Path:
    if not folder.exists():
        unfinished = folder.with_name(f"{folder.name}.partial")
        unfinished.mkdir(exist_ok=True)
        fill(unfinished)
        unfinished.rename(folder)
    return folder


def _b2(name: str, data: Path, work: Path) -> Workload:
    work.mkdir(parents=True, exist_ok=True)
    if not (work / name).exists() and shutil.disk_usage(work).free < B2_BYTES[name]:
        raise SystemExit(f"{work}: {name} needs {B2_BYTES[name] // 10**9} GB of free disk.")
    folder = made_once(work / "b2-reference", lambda out: b2.write_reference(data, out))
    genome, expressed = Genome.open(folder / "genome.fa"), folder / "expressed.gtf.gz"
    gtf, index, known = folder / "genes.gtf.gz", folder / "index", folder / "sites" / "all.vcf.gz"

    def sequenced(name: str) -> SimulatedSample:
        return SimulatedSample.at(made_once(work / name, partial(simulate_sample, genome, expressed, B2_RECIPES[name])))

    # One seed plants the same variants in all samples.
    sample = sequenced("b2")
    made_once(known.parent, lambda out: b2.write_known_sites(genome, sample.known_sites, out / known.name))
    if not index.exists():
        reference = ["--genome", genome.fasta, "--gtf", gtf, "--known-sites", known, "--memory", "14G"]
        subprocess.run([*MPIRNA, "index", *reference, "--out", index], check=True)
    if name != "b2-aligned":
        return Workload(genome.fasta, index, sequenced(name).reads, known, sample.truth, gtf=gtf)
    write = partial(write_alignments, genome, expressed, sample.truth, B2_RECIPES[name])
    aligned = made_once(work / name, lambda out: write(out / "reads.bam"))
    return Workload(genome.fasta, index, (aligned / "reads.bam",), known, gtf=gtf)


def _reference(fastas: list[Path], gtf: Path, folder: Path) -> tuple[Genome, Path]:
    folder.mkdir(parents=True, exist_ok=True)
    joined, fasta, index = folder / "joined.fa", folder / "genome.fa", folder / "index"
    if not index.exists():
        with atomic(joined) as unfinished, unfinished.open("wb") as out:
            for path in fastas:
                with gzip.open(path) as source:
                    shutil.copyfileobj(source, out)
        write_genome(joined, fasta)
        joined.unlink()
        subprocess.run([*MPIRNA, "index", "--genome", fasta, "--gtf", gtf, "--out", index], check=True)
    return Genome.open(fasta), index
