"""Which nodes take which of a cohort's samples, and in what order, so that no rank idles. No result depends on it."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain

from mpirna.engine.plan import Plan
from mpirna.engine.runner import GroupRun
from mpirna.index.in_memory import InMemoryIndex
from mpirna.runtime.teams import call_seconds
from mpirna.stages.align import FirstPass, PoolJunctions, SecondPass
from mpirna.stages.variants import CallShards, Gather

MAX_WAITING_SAMPLES = 6


def run_overlapping(plan: Plan) -> None:
    if any(SecondPass in run.remaining for run in plan.runs):
        _ = plan.setup.index  # All nodes make it together.
        if CallShards in plan.stages and plan.setup.why_star_loads:  # Only then do ranks wait for the index.
            plan.stages[CallShards].warm_up(plan.setup.index_bytes)
    with ExitStack() as indexes:
        if PoolJunctions in plan.stages:
            _run_first_passes(plan, indexes)
        with _in_teams(plan.runs, plan) as runs:
            aligned = _aligned([run for run in runs if SecondPass in run.remaining], plan, indexes)
            _call_behind(chain((run for run in runs if SecondPass not in run.remaining), aligned), runs, plan)


@contextmanager
def _in_teams(runs: Sequence[GroupRun], plan: Plan) -> Iterator[list[GroupRun]]:
    """This team's runs."""
    job, sizes = plan.setup.job, {run.number: run.input_bytes for run in runs}
    if may_split := len(job.world.nodes) > 1 and (len(runs) > 1 or plan.setup.options.team_nodes):
        plan.finish_checks()
        plan.out.stale = job.world.once(lambda: plan.out.stale)
    with job.in_teams(sizes, call_seconds, plan.setup.options.team_nodes) as numbers:
        by_number = {run.number: run for run in runs}
        job.progress.follow([by_number[number].name for number in numbers])
        yield [by_number[number] for number in numbers]
    if may_split:
        plan.setup.study.share_failures(job)
        plan.out.custodian.look_again()
        for run in runs if job.world.node.is_first else ():
            plan.steps[run.number].destination.look_again()
        job.world.node.barrier()


def _run_first_passes(plan: Plan, indexes: ExitStack) -> None:
    """Their pooled junctions decide what else remains."""
    if lacking := [run for run in plan.runs if FirstPass in run.remaining]:
        indexes.enter_context(plan.setup.job.roles.beside_index())
        indexes.enter_context(plan.setup.index)
        with _in_teams(lacking, plan) as runs:
            for run in runs:
                if not run.until(FirstPass):
                    run.finish()
        if not isinstance(plan.setup.index, InMemoryIndex):
            indexes.close()
        good = [
            plan.steps[run.number].checkpoints[FirstPass] for run in lacking if run.number in plan.setup.study.samples
        ]
        plan.setup.job.world.once(lambda: [checkpoint.require(reads_all=False) for checkpoint in good])
        plan.revise()


def _aligned(runs: Sequence[GroupRun], plan: Plan, indexes: ExitStack) -> Iterator[GroupRun]:
    """Each run once STAR is through with it, or it has failed. What later runs need stays in memory."""
    roles, is_pooled = plan.setup.job.roles, PoolJunctions in plan.stages
    for run in runs:
        indexes.enter_context(roles.beside_index())
        is_ours = isinstance(plan.setup.index, InMemoryIndex)
        if is_pooled or is_ours:
            indexes.enter_context(plan.stages[PoolJunctions].index if is_pooled else plan.setup.index)
        run.until(SecondPass)
        if run is runs[-1] or not (is_pooled or (is_ours and roles.keeps_index)):
            indexes.close()
        yield run
    indexes.close()


def _call_behind(aligned: Iterator[GroupRun], runs: Sequence[GroupRun], plan: Plan) -> None:
    """A sample's shards are called whenever a rank would idle, and at the latest when scratch needs their room."""
    waiting = deque[GroupRun]()
    room = plan.setup.job.limits.input_in_flight([run.input_bytes for run in runs])
    for run in aligned:
        run.until_before(Gather)
        waiting.append(run)
        while len(waiting) > MAX_WAITING_SAMPLES or sum(run.input_bytes for run in waiting) > room:
            waiting.popleft().finish()
            plan.out.upload()
    for run in waiting:
        run.finish()
