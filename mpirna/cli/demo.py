"""Call the variants of a small simulated sample, and count the genes of a small simulated plate."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mpirna.cli.parsing import parse
from mpirna.cli.ranks import open_job
from mpirna.options.flags import flag


@dataclass
class DemoOptions:
    """The flags of `mpirna demo`."""

    out: Path = flag(Path, "DIR", "the folder to write (default: mpirna-demo)", Path("mpirna-demo"))


def main(arguments: Sequence[str]) -> tuple[int, int]:
    """Run the demo, and return how many of the planted variants were found, and how many were planted."""
    options = parse(DemoOptions, "demo", __doc__, arguments)
    with open_job(None) as job:
        from mpirna.commands.demo import count_demo_plate, run_demo

        found, planted = run_demo(options.out, job)
        plate = count_demo_plate(options.out, job.next_job())
        job.progress.close()
        job.world.once(lambda: print(f"Found {found} of the {planted} variants planted in exons."))
        job.world.once(lambda: print(f"Counted {plate.reads:,} pairs in {plate.genes} genes of {plate.samples} cells."))
        return found, planted
