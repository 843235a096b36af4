"""The outside programs of a run, set up from its options."""

import os
from typing import Any

from mpirna.errors import UsageError
from mpirna.formats.genome import Genome
from mpirna.tools.gatk import Gatk
from mpirna.tools.gatk_program import GatkProgram
from mpirna.tools.jvm import Jvm
from mpirna.tools.plugins import Setup, load_plugin
from mpirna.workflows.job import Job
from mpirna.workflows.options import GenomeOptions, ReadOptions


def make_tool(kind: str, name: str, options: GenomeOptions, job: Job) -> Any:
    """This rank's aligner or counter."""
    threads = options.threads_per_rank if isinstance(options, ReadOptions) else 1
    tool, program, arguments = load_plugin(kind, name), options.program_of(name), options.arguments_of(name)
    if kind == "aligner" and isinstance(options, ReadOptions) and options.max_intron:
        if not tool.max_intron_option or any(word.startswith(tool.max_intron_option) for word in arguments):
            raise UsageError(f"--max-intron: {name} has no such option, or --{name}-args sets it too. Leave it out.")
        arguments += (tool.max_intron_option, str(options.max_intron))
    return tool(Setup(name, job.launcher, job.node_scratch, job.log_of(name), program, arguments, threads))


def start_gatk(options: ReadOptions, genome: Genome, job: Job) -> tuple[Gatk, dict[str, str]]:
    """This rank's GATK, and the versions for run.json."""
    program = job.world.node.once(lambda: GatkProgram.find(options.gatk, options.java, job.launcher))
    if not program.java:
        job.progress.warn(
            f"{program.path} is a wrapper that hides its jar, so GATK starts anew for every task. "
            "Name the jar with --gatk to save that time."
        )
    threads = options.threads_per_rank
    gatk = Gatk(Jvm(program, job.launcher, job.rank_scratch, job.log_of("gatk"), threads), genome.fasta, threads)
    return gatk, {"GATK": program.version} | ({"Java": program.java.version} if program.java else {})


def warn_of_binding(threads: int, job: Job) -> None:
    if threads > (cores := len(os.sched_getaffinity(0))):
        job.progress.warn(f"{threads} threads share {cores} core(s) in a rank. Start mpirun with --bind-to none.")
