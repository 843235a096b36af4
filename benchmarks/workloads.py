"""The benchmarks' inputs, made once in a work folder and then reused."""

import gzip
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks import b2
from mpirna.formats.files import atomic
from mpirna.formats.genome import Genome, write_genome
from mpirna.simulation.sample import Recipe, SimulatedSample, simulate_sample

MPIRNA = [sys.executable, "-m", "mpirna"]
RECIPES = {
    "b1": Recipe(),
    "deep-gene": Recipe(deep_share=0.3),
    "deep-gene-x10": Recipe(pairs=10_000_000, deep_share=0.3),
    "tenth-of-genes": Recipe(gene_share=0.1),
}
B2_RECIPES = {"b2": Recipe(), "b2-x10": Recipe(pairs=10_000_000)}
B2_BYTES = 30 * 10**9
"""Of free disk, for its files and one run."""
NAMES = [*RECIPES, *B2_RECIPES, "gm12878"]


@dataclass(frozen=True)
class Workload:
    genome: Path
    index: Path
    reads: tuple[Path, ...]
    known_sites: Path
    truth: Path | None = None
    quality_offset: int = 33

    @property
    def input_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.reads)


def prepare_workload(name: str, data: Path, work: Path) -> Workload:
    if name == "gm12878":
        source = data / name
        genome, index = _reference([source / "genome.fa.gz"], source / "genes.gtf", work / "gm12878-reference")
        reads = tuple(sorted(source.glob("ENCSR000COQ1_?.fastq.gz")))
        return Workload(genome.fasta, index, reads, source / "known_sites.1000g.vcf.gz", quality_offset=64)
    if name in B2_RECIPES:
        return _b2(name, data, work)
    genome, index, gtf = human_reference(data, work)
    sample = SimulatedSample.at(made_once(work / name, lambda out: simulate_sample(genome, gtf, RECIPES[name], out)))
    return Workload(genome.fasta, index, sample.reads, sample.known_sites, sample.truth)


def human_reference(data: Path, work: Path) -> tuple[Genome, Path, Path]:
    """The genome, its STAR index and its annotation."""
    gtf = data / "human/genes.gtf.gz"
    return *_reference([data / "human/chr20.fa.gz", data / "human/chrX_70M.fa.gz"], gtf, work / "human"), gtf


def made_once(folder: Path, fill: Callable[[Path], object]) -> Path:
    if not folder.exists():
        partial = folder.with_name(f"{folder.name}.partial")
        partial.mkdir(exist_ok=True)
        fill(partial)
        partial.rename(folder)
    return folder


def _b2(name: str, data: Path, work: Path) -> Workload:
    work.mkdir(parents=True, exist_ok=True)
    if shutil.disk_usage(work).free < B2_BYTES:
        raise SystemExit(f"{work}: B2 needs {B2_BYTES // 10**9} GB of free disk.")
    folder = made_once(work / "b2-reference", lambda out: b2.write_reference(data, out))
    genome, expressed, index = Genome.open(folder / "genome.fa"), folder / "expressed.gtf.gz", folder / "index"
    reads = made_once(work / name, lambda out: simulate_sample(genome, expressed, B2_RECIPES[name], out))
    sample = SimulatedSample.at(reads)
    known = made_once(
        folder / "sites", lambda out: b2.write_known_sites(genome, sample.known_sites, out / "all.vcf.gz")
    )
    if not index.exists():
        reference = ["--genome", genome.fasta, "--gtf", folder / "genes.gtf.gz", "--known-sites", known / "all.vcf.gz"]
        subprocess.run([*MPIRNA, "index", *reference, "--out", index], check=True)
    return Workload(genome.fasta, index, sample.reads, known / "all.vcf.gz", sample.truth)


def _reference(fastas: list[Path], gtf: Path, folder: Path) -> tuple[Genome, Path]:
    folder.mkdir(parents=True, exist_ok=True)
    joined, fasta, index = folder / "joined.fa", folder / "genome.fa", folder / "index"
    if not index.exists():
        with atomic(joined) as partial, partial.open("wb") as out:
            for path in fastas:
                with gzip.open(path) as source:
                    shutil.copyfileobj(source, out)
        write_genome(joined, fasta)
        joined.unlink()
        subprocess.run([*MPIRNA, "index", "--genome", fasta, "--gtf", gtf, "--out", index], check=True)
    return Genome.open(fasta), index
