"""Count reads per gene for many samples or cells, and write one matrix with QC.

Examples:
  mpirun -np 20 mpirna count --genome genome.fa.gz --gtf genes.gtf.gz \\
      --samples study.csv --transcripts --out counts
  mpirun -np 20 mpirna count --genome genome.fa.gz --gtf genes.gtf.gz \\
      --reads fastq --chemistry auto --whitelist barcodes --out cells

It needs --genome, --gtf, --out, and one of --reads, --samples and --bam.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mpirna.cli.parsing import parse
from mpirna.cli.ranks import open_job
from mpirna.options.common import with_plugin_flags
from mpirna.options.count import CountOptions

if TYPE_CHECKING:
    from mpirna.commands.count import Counted


def options_class() -> type[CountOptions]:
    return with_plugin_flags(CountOptions, "aligner", "counter", arguments=True)


def options_from(arguments: Sequence[str]) -> CountOptions:
    return parse(options_class(), "count", __doc__, arguments)


def main(arguments: Sequence[str]) -> "Counted":
    options = options_from(arguments)
    with open_job(options.scratch) as job:
        from mpirna.commands.count import run_count

        return run_count(options, job)
