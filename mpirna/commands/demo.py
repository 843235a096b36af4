"""`mpirna demo`."""

from pathlib import Path

from mpirna.commands.call import run_call
from mpirna.commands.count import Counted, run_count
from mpirna.formats.genome import write_genome
from mpirna.formats.vcf import alleles_in
from mpirna.options.call import CallOptions
from mpirna.options.count import CountOptions
from mpirna.runtime.job import Job
from mpirna.simulation.plate import Plate, simulate_plate
from mpirna.simulation.sample import Recipe, SimulatedSample, simulate_sample
from mpirna.simulation.toy_genome import write_toy_genome

RECIPE = Recipe(pairs=30_000)
PLATE = Plate(cells=24, mean_pairs=1000)


def run_demo(out: Path, job: Job) -> tuple[int, int]:
    """How many of the variants planted in exons were found, and how many there are."""
    inputs = out / "inputs"
    fasta, annotation = inputs / "genome.fa", inputs / "genes.gtf"

    def simulate() -> SimulatedSample:
        job.progress.say(f"Simulating {RECIPE.pairs:,} pairs of reads in {inputs}")
        inputs.mkdir(parents=True, exist_ok=True)
        all_genes = job.rank_scratch / "all_genes.gtf"
        write_toy_genome(fasta, all_genes, annotation, RECIPE.seed)
        return simulate_sample(write_genome(fasta, job.rank_scratch / "toy.fa"), all_genes, RECIPE, inputs)

    sample = job.world.once(simulate)
    reads, known = list(sample.reads), [sample.known_sites]
    run_call(CallOptions(genome=fasta, gtf=annotation, reads=reads, known_sites=known, sample="demo", out=out), job)
    planted = set(alleles_in(sample.truth, "EXONIC"))
    return job.world.once(lambda: (len(planted & set(alleles_in(out / "samples/demo/demo.vcf.gz"))), len(planted)))


def count_demo_plate(out: Path, job: Job) -> Counted:
    """On the genome and the index that `run_demo` left in `out`."""
    inputs = out / "inputs"
    fasta, annotation = inputs / "genome.fa", inputs / "genes.gtf"

    def simulate() -> Path:
        job.progress.say(f"Simulating a plate of {PLATE.cells} cells in {inputs}")
        return simulate_plate(write_genome(fasta, job.rank_scratch / "toy.fa"), annotation, PLATE, inputs)

    sheet = job.world.once(simulate)
    options = CountOptions(genome=fasta, gtf=annotation, samples=sheet, index_cache=out / "index", out=out / "plate")
    return run_count(options, job)
