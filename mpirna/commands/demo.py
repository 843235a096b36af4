"""`mpirna demo`."""

from pathlib import Path

from mpirna.commands.call import run_call
from mpirna.commands.count import Counted, run_count
from mpirna.errors import MpirnaError
from mpirna.formats.genome import write_genome
from mpirna.formats.vcf import alleles_in
from mpirna.options.call import CallOptions
from mpirna.options.count import CountOptions
from mpirna.runtime.job import Job
from mpirna.simulation.plate import SHEET, Plate, simulate_plate
from mpirna.simulation.sample import SampleRecipe, SimulatedSample, simulate_sample
from mpirna.simulation.toy_genome import write_toy_genome

RECIPE = SampleRecipe(pairs=30_000)
PLATE = Plate(cells=24, mean_pairs=1000)
_INPUTS = "inputs"
_FASTA = "genome.fa"
_GTF = "genes.gtf"


def run_demo(out: Path, job: Job) -> tuple[int, int]:
    """Call the sample. Return how many of the variants planted in exons were found, and how many there are."""
    inputs = out / _INPUTS
    job.world.once(lambda: _simulate(inputs, job))
    sample = SimulatedSample.at(inputs)
    options = CallOptions(
        genome=inputs / _FASTA,
        gtf=inputs / _GTF,
        reads=list(sample.reads),
        known_sites=[sample.known_sites],
        sample="demo",
        out=out,
    )
    run_call(options, job)
    planted = set(alleles_in(sample.truth, "EXONIC"))
    return job.world.once(lambda: (len(planted & set(alleles_in(out / "samples/demo/demo.vcf.gz"))), len(planted)))


def count_demo_plate(out: Path, job: Job) -> Counted:
    """Count the plate, with the inputs and the index that `run_demo` left in `out`."""
    inputs = out / _INPUTS
    options = CountOptions(
        genome=inputs / _FASTA, gtf=inputs / _GTF, samples=inputs / SHEET, index_cache=out / "index", out=out / "plate"
    )
    return run_count(options, job)


def _simulate(inputs: Path, job: Job) -> None:
    """The folder appears only when it is whole. An earlier demo's is used again."""
    if inputs.exists():
        if not (SimulatedSample.at(inputs).truth.exists() and (inputs / SHEET).exists()):
            raise MpirnaError(f"{inputs}: it is not a finished demo's. Move it, or choose another --out.")
        return
    job.progress.say(f"Simulating {RECIPE.pairs:,} pairs of reads and a plate of {PLATE.cells} cells in {inputs}")
    folder = job.temporary_folder(inputs.parent, ".partial.", "--out") / _INPUTS
    folder.mkdir()
    all_genes = job.rank_scratch / "all_genes.gtf"
    write_toy_genome(folder / _FASTA, all_genes, folder / _GTF, RECIPE.seed)
    genome = write_genome(folder / _FASTA, job.rank_scratch / "toy.fa")
    simulate_sample(genome, all_genes, RECIPE, folder)
    simulate_plate(genome, folder / _GTF, PLATE, folder)
    folder.rename(inputs)
