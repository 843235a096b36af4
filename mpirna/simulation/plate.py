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
    cells: int
    mean_pairs: int
    size_sigma: float = 1.0
    """Of the cells' log-normal sizes."""
    seed: int = 1


def simulate_plate(genome: Genome, gtf: Path, plate: Plate, folder: Path) -> Path:
    """Unstranded pairs. Returns the sheet."""
    rng = np.random.default_rng(plate.seed)
    transcripts, weights = expressed_transcripts(genome, gtf, SampleRecipe(), rng)
    pool, molecules = molecules_of([build_haplotype(genome, [], 0)], transcripts)
    sizes = rng.lognormal(0, plate.size_sigma, plate.cells)
    rows = ["sample,fastq_1,fastq_2"]
    for number, size in enumerate(sizes * plate.mean_pairs / sizes.mean(), 1):
        name = f"cell{number:0{len(str(plate.cells))}}"
        files = [f"{name}_R{mate}.fastq.gz" for mate in (1, 2)]
        own = spliced_and_not(weights * rng.lognormal(0, CELL_TO_CELL_SIGMA, len(weights)))
        fragments = fragments_of(molecules, own, max(1, round(size)), rng)
        sequence_fragments(pool, fragments, [folder / file for file in files], rng)
        rows.append(",".join([name, *files]))
    (folder / SHEET).write_text("\n".join(rows) + "\n")
    return folder / SHEET
