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
    """Return this rank's aligner or counter. `kind` says which of the two it is."""
    threads = options.threads_per_rank if isinstance(options, ReadOptions) else 1
    tool_class = load_plugin(kind, name)
    program = options.program_of(name)
    arguments = options.arguments_of(name)
    if kind == "aligner" and isinstance(options, ReadOptions) and options.max_intron:
        intron_option = tool_class.max_intron_option
        if not intron_option or any(word.startswith(intron_option) for word in arguments):
            raise UsageError(f"--max-intron: {name} has no such option, or --{name}-args sets it too. Leave it out.")
        arguments += (intron_option, str(options.max_intron))
    tool = tool_class(Setup(name, job.launcher, job.node_scratch, job.log_of(name), program, arguments, threads))
    if isinstance(tool, Star):
        tool.memory = options.memory
    return tool


def start_gatk(options: ReadOptions, genome: Genome, job: Job) -> tuple[Gatk, dict[str, str]]:
    """Return this rank's GATK, and the versions of GATK and Java for run.json. Collective."""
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
    job.world.node.once(lambda: gatk.copy_links_for_wrapper(map(genome.fasta.with_suffix, GENOME_SUFFIXES)))
    versions = {"GATK": program.version}
    if program.java:
        versions["Java"] = program.java.version
    return gatk, versions


def _may_use_our_pairhmm(options: CallOptions, program: GatkProgram, job: Job) -> bool:
    """Tell whether HaplotypeCaller can use mpirna's PairHMM, and warn if that is wanted but not possible."""
    if options.pairhmm == "gatk":
        return False
    reason = pairhmm.why_ours_cannot_serve(program.version, options.haplotypecaller_args)
    if reason and not options.stop_after:
        job.progress.warn(f"HaplotypeCaller uses GATK's slower PairHMM (--pairhmm gatk), not mpirna's: {reason}.")
    return not reason


def check_gatk_starts(gatk: Gatk, must_wait: bool, job: Job) -> None:
    """Check that GATK starts. Each node's first rank tries it, since every memory plan has room for its JVM.

    Unless `must_wait` is set, a JVM that stays alive starts in the background, and ends the run within seconds if it
    fails. Collective.
    """
    node = job.world.node
    trial = SideWork(iter([gatk.jvm.start_trial()] if node.is_first else []), job.world)
    if must_wait or not gatk.jvm.stays_alive:
        node.wait_until(trial.is_done)
        job.world.barrier()


def warn_of_binding(threads: int, job: Job) -> None:
    """Warn if any rank, or any node, has fewer cores than threads. Collective."""
    node = job.world.node
    bindings = job.world.allgather((len(os.sched_getaffinity(0)), node.size, len(node.cores)))
    for rank_cores, node_ranks, node_cores in bindings:
        if threads > rank_cores:
            problem = f"{threads} threads share {rank_cores} core(s)"
        elif node_ranks * threads > node_cores:
            problem = f"{node_ranks} ranks share {node_cores} core(s)"
        else:
            continue
        job.progress.warn(
            f"{problem}, which slows the tools. Start no more threads than there are cores, and give mpirun "
            "--bind-to none, or srun --cpus-per-task."
        )
        return


def with_one_retry(attempt: Callable[[bool], T], job: Job) -> T:
    """Return the result of `attempt`, which is tried a second time if it raises MapperError.

    All ranks do the work together, and the error must be raised on all of them. `attempt` is told whether it is the
    first try.
    """
    try:
        return attempt(True)
    except MapperError as error:
        if job.world.is_first:
            job.launcher.warn_of_retry(error)
    return attempt(False)
