"""Build a STAR index, with size parameters that suit the genome."""

from collections.abc import Sequence

from mpirna.cli.parsing import parse
from mpirna.cli.ranks import open_job
from mpirna.workflows.options import IndexOptions


def main(arguments: Sequence[str]) -> None:
    options = parse(IndexOptions, "index", __doc__, arguments)
    with open_job(options.scratch) as job:
        from mpirna.workflows.index import run_index

        run_index(options, job)
