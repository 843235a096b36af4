"""Call variants from RNA-seq reads or alignments, of one sample or a cohort: STAR in two passes, then GATK."""

from collections.abc import Sequence

from mpirna.cli.parsing import parse
from mpirna.cli.ranks import open_job
from mpirna.genomics.calling.calls import Calls
from mpirna.options.call import CallOptions


def options_from(arguments: Sequence[str]) -> CallOptions:
    return parse(CallOptions, "call", __doc__, arguments)


def main(arguments: Sequence[str]) -> Calls:
    options = options_from(arguments)
    with open_job(options.scratch) as job:
        from mpirna.commands.call import run_call

        return run_call(options, job)
