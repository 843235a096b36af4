"""Simulate a small sample, call its variants, and say how many of the planted ones were found."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mpirna.cli.parsing import parse
from mpirna.cli.ranks import open_job
from mpirna.workflows.options import flag


@dataclass
class DemoOptions:
    out: Path = flag(Path, "DIR", "the folder to write (default: mpirna-demo)", Path("mpirna-demo"))


def main(arguments: Sequence[str]) -> tuple[int, int]:
    options = parse(DemoOptions, "demo", __doc__, arguments)
    with open_job(None) as job:
        from mpirna.workflows.demo import run_demo

        found, planted = run_demo(options.out, job)
        job.progress.close()
        job.world.once(lambda: print(f"Found {found} of the {planted} variants planted in exons."))
        return found, planted
