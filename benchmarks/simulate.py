"""Simulate workload B1, or a variation of it, on a genome and its annotation."""

import argparse
from pathlib import Path

from mpirna.formats.genome import write_genome
from mpirna.simulation.sample import Recipe, simulate_sample


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for path in ("genome", "gtf", "out"):
        parser.add_argument(path, type=Path)
    for name, default in vars(Recipe()).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    genome = write_genome(options.genome, options.out / "genome.fa")
    recipe = Recipe(**{name: getattr(options, name) for name in vars(Recipe())})
    simulate_sample(genome, options.gtf, recipe, options.out)


if __name__ == "__main__":
    main()
