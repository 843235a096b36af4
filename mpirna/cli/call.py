"""Call variants from RNA-seq reads or alignments: STAR in two passes, then GATK.

Examples:
  mpirun -np 20 mpirna call --genome genome.fa.gz --gtf genes.gtf.gz \\
      --reads liver_R1.fastq.gz liver_R2.fastq.gz --out results
  mpirun -np 20 mpirna call --genome genome.fa.gz --gtf genes.gtf.gz \\
      --reads fastq --known-sites dbsnp.vcf.gz --joint --out cohort

It needs --genome, --out, and one of --reads, --samples and --bam.
"""

from collections.abc import Sequence

from mpirna.cli.parsing import parse
from mpirna.cli.ranks import open_job
from mpirna.genomics.calling.calls import Calls
from mpirna.options.call import CallOptions


def options_class() -> type[CallOptions]:
    return CallOptions


def options_from(arguments: Sequence[str]) -> CallOptions:
    return parse(options_class(), "call", __doc__, arguments)


def main(arguments: Sequence[str]) -> Calls:
    options = options_from(arguments)
    with open_job(options.scratch) as job:
        from mpirna.commands.call import run_call

        return run_call(options, job)
