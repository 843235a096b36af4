"""Build an aligner's index, with size parameters that suit the genome."""

from collections.abc import Sequence

from mpirna.cli.parsing import parse
from mpirna.cli.ranks import open_job
from mpirna.options.common import IndexOptions, with_plugin_flags


def options_class() -> type[IndexOptions]:
    return with_plugin_flags(IndexOptions, "aligner", arguments=False)


def options_from(arguments: Sequence[str]) -> IndexOptions:
    return parse(options_class(), "index", __doc__, arguments)


def main(arguments: Sequence[str]) -> None:
    options = options_from(arguments)
    with open_job(options.scratch) as job:
        from mpirna.commands.index import run_index

        run_index(options, job)
