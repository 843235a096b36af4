"""Call variants from RNA-seq reads or alignments, of one sample or a cohort: STAR in two passes, then GATK."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mpirna.cli.parsing import parse
from mpirna.cli.ranks import open_job
from mpirna.workflows.call_options import CallOptions

if TYPE_CHECKING:
    from mpirna.workflows.gathering import Calls


def options_from(arguments: Sequence[str]) -> CallOptions:
    return parse(CallOptions, "call", __doc__, arguments)


def main(arguments: Sequence[str]) -> "Calls":
    options = options_from(arguments)
    with open_job(options.scratch) as job:
        from mpirna.workflows.call import run_call

        return run_call(options, job)
