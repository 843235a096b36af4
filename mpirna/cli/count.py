"""Count reads per gene for many samples or cells, and write one matrix with QC."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mpirna.cli.parsing import parse
from mpirna.cli.ranks import open_job
from mpirna.options.common import with_plugin_flags
from mpirna.options.count import CountOptions

if TYPE_CHECKING:
    from mpirna.commands.count import Counted


def options_from(arguments: Sequence[str]) -> CountOptions:
    options_class = with_plugin_flags(CountOptions, "aligner", "counter", arguments=True)
    return parse(options_class, "count", __doc__, arguments)


def main(arguments: Sequence[str]) -> "Counted":
    options = options_from(arguments)
    with open_job(options.scratch) as job:
        from mpirna.commands.count import run_count

        return run_count(options, job)
