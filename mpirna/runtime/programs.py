"""The outside programs of a run, set up from its options."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

from mpirna.errors import UsageError
from mpirna.formats.genome import GENOME_SUFFIXES, Genome
from mpirna.options.call import CallOptions
from mpirna.options.common import GenomeOptions, ReadOptions
from mpirna.parallel.backlog import SideWork
from mpirna.runtime.job import Job
from mpirna.tools.gatk import pairhmm
from mpirna.tools.gatk.calls import Gatk
from mpirna.tools.gatk.jvm import Jvm
from mpirna.tools.gatk.program import GatkProgram
from mpirna.tools.plugins import Setup, load_plugin
from mpirna.tools.star import Star
from mpirna.tools.star_mapper import MapperError

T = TypeVar("T")


def make_tool(kind: str, name: str, options: GenomeOptions, job: Job) -> Any:
    """This rank's aligner or counter."""
    threads = options.threads_per_rank if isinstance(options, ReadOptions) else 1
    tool, program, arguments = load_plugin(kind, name), options.program_of(name), options.arguments_of(name)
    if kind == "aligner" and isinstance(options, ReadOptions) and options.max_intron:
        if not tool.max_intron_option or any(word.startswith(tool.max_intron_option) for word in arguments):
            raise UsageError(f"--max-intron: {name} has no such option, or --{name}-args sets it too. Leave it out.")
        arguments += (tool.max_intron_option, str(options.max_intron))
    made = tool(Setup(name, job.launcher, job.node_scratch, job.log_of(name), program, arguments, threads))
    if isinstance(made, Star):
        made.memory = options.memory
    return made


def start_gatk(options: ReadOptions, genome: Genome, job: Job) -> tuple[Gatk, dict[str, str]]:
    """This rank's GATK, and the versions for run.json."""
    program = job.world.node.once(lambda: GatkProgram.find(options.gatk, options.java, job.launcher))
    if not program.java:
        job.progress.warn(
            f"{program.path} is a wrapper that hides its jar, so GATK starts anew for every task. "
            "Name the jar with --gatk to save that time."
        )
    threads = options.threads_per_rank
    has_our_pairhmm = isinstance(options, CallOptions) and _may_use_our_pairhmm(options, program, job)
    job.roles.jvm = Jvm(program, job.launcher, job.rank_scratch, job.log_of("gatk"), threads, has_our_pairhmm)
    gatk = Gatk(job.roles.jvm, genome.fasta, threads)
    job.world.node.once(lambda: gatk.bring_within_reach(map(genome.fasta.with_suffix, GENOME_SUFFIXES)))
    return gatk, {"GATK": program.version} | ({"Java": program.java.version} if program.java else {})


def _may_use_our_pairhmm(options: CallOptions, program: GatkProgram, job: Job) -> bool:
    if options.pairhmm == "gatk":
        return False
    reason = pairhmm.why_ours_cannot_serve(program.version, options.haplotypecaller_args)
    if reason and not options.stop_after:
        job.progress.warn(f"HaplotypeCaller uses GATK's slower PairHMM (--pairhmm gatk), not mpirna's: {reason}.")
    return not reason


def try_gatk(gatk: Gatk, must_wait: bool, job: Job) -> None:
    """On each node's first rank, for whose JVM every memory plan has room. Collective.

    A JVM that stays alive starts on the side, and ends the run within seconds if it fails.
    """
    node = job.world.node
    trial = SideWork(iter([gatk.jvm.start_trial()] if node.is_first else []), job.world)
    if must_wait or not gatk.jvm.stays_alive:
        node.wait_until(trial.is_done)
        job.world.barrier()


def warn_of_binding(threads: int, job: Job) -> None:
    node = job.world.node
    for own, ranks, cores in job.world.allgather((len(os.sched_getaffinity(0)), node.size, len(node.cores))):
        if threads > own or ranks * threads > cores:
            starved = (
                f"{threads} threads share {own} core(s)" if threads > own else f"{ranks} ranks share {cores} core(s)"
            )
            return job.progress.warn(
                f"{starved}, which slows the tools. Start no more threads than there are cores, and give mpirun "
                "--bind-to none, or srun --cpus-per-task."
            )


def with_one_retry(attempt: Callable[[bool], T], job: Job) -> T:
    """For work of all ranks that raises MapperError on all of them. `attempt` is told whether it is the first."""
    try:
        return attempt(True)
    except MapperError as error:
        if job.world.is_first:
            job.launcher.warn_of_retry(error)
    return attempt(False)
