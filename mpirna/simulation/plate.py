"""A plate of single cells, with a sample sheet."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mpirna.formats.genome import Genome
from mpirna.simulation.individual import build_haplotype
from mpirna.simulation.sample import SampleRecipe, expressed_transcripts, fragments_of, molecules_of, spliced_and_not
from mpirna.simulation.sequencer import sequence_fragments

CELL_TO_CELL_SIGMA = 1.0
SHEET = "samples.csv"


@dataclass(frozen=True)
class Plate:
    """The recipe for a plate: its number of cells, and their mean number of read pairs."""

    cells: int
    mean_pairs: int
    size_sigma: float = 1.0
    """The sigma of the log-normal distribution of the cells' sizes."""
    seed: int = 1


def simulate_plate(genome: Genome, gtf: Path, plate: Plate, folder: Path) -> Path:
    """Write unstranded read pairs for each cell, and return the path of their sample sheet."""
    rng = np.random.default_rng(plate.seed)
    transcripts, weights = expressed_transcripts(genome, gtf, SampleRecipe(), rng)
    pool, molecules = molecules_of([build_haplotype(genome, [], 0)], transcripts)
    sizes = rng.lognormal(0, plate.size_sigma, plate.cells)
    rows = ["sample,fastq_1,fastq_2"]
    pairs_per_cell = sizes * plate.mean_pairs / sizes.mean()
    width = len(str(plate.cells))
    for number, pairs in enumerate(pairs_per_cell, 1):
        name = f"cell{number:0{width}}"
        files = [f"{name}_R{mate}.fastq.gz" for mate in (1, 2)]
        cell_weights = spliced_and_not(weights * rng.lognormal(0, CELL_TO_CELL_SIGMA, len(weights)))
        fragments = fragments_of(molecules, cell_weights, max(1, round(pairs)), rng)
        sequence_fragments(pool, fragments, [folder / file for file in files], rng)
        rows.append(",".join([name, *files]))
    (folder / SHEET).write_text("\n".join(rows) + "\n")
    return folder / SHEET
