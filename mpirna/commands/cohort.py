"""The order in which a cohort's samples take their stages, so that no rank idles. No result depends on it."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain

from mpirna.commands.call_plan import CallPlan
from mpirna.runner.run import Run
from mpirna.stages.align import FirstPass, InsertJunctions, PoolJunctions, SecondPass
from mpirna.stages.variants import CallShards, Gather

MOST_WAITING_SAMPLES = 6
MOST_FIRST_PASSES_AHEAD = 3


def run_overlapping(plan: CallPlan) -> None:
    """A sample's shards are called whenever a rank would idle, and at the latest when scratch needs their room."""
    if CallShards in plan.stages.made and any(SecondPass in run.remaining for run in plan.runs.values()):
        plan.stages[CallShards].warm_up(plan.setup.index_bytes)
    if PoolJunctions in plan.stages.made:
        _run_first_passes(plan)
    runs = [run for run in plan.runs.values() if run.remaining]
    aligning = [run for run in runs if SecondPass in run.remaining]
    waiting, room = deque[Run](), 2 * max((run.sample.input_bytes for run in runs), default=0)
    for run in chain((run for run in runs if SecondPass not in run.remaining), _aligned(aligning, plan)):
        run.until_before(Gather)
        waiting.append(run)
        while len(waiting) > MOST_WAITING_SAMPLES or sum(run.sample.input_bytes for run in waiting) > room:
            waiting.popleft().finish()
            plan.out.upload()
    for run in waiting:
        run.finish()


def _run_first_passes(plan: CallPlan) -> None:
    """Their pooled junctions decide what else remains."""
    if lacking := [run for run in plan.runs.values() if FirstPass in run.remaining]:
        with plan.setup.job.roles.beside_index(), plan.setup.index:
            for run in lacking:
                if not run.until(FirstPass):
                    run.finish()
        plan.revise()


def _aligned(runs: Sequence[Run], plan: CallPlan) -> Iterator[Run]:
    """Each run once STAR is through with it, or it has failed."""
    roles = plan.setup.job.roles
    if runs and PoolJunctions in plan.stages.made:
        with roles.beside_index(), plan.stages[PoolJunctions].index:
            for run in runs:
                run.until(SecondPass)
                yield run
    elif len(runs) > 1 and roles.fits_two_indexes:
        with roles.beside_index(), plan.setup.index:
            yield from _on_two_indexes(runs)
    else:
        for run in runs:
            with roles.beside_index():
                run.until(SecondPass)
            yield run


def _on_two_indexes(runs: Sequence[Run]) -> Iterator[Run]:
    """The first index stays loaded. A sample's second is made and loaded beside other samples' work."""
    unread, ahead, failed = deque(_small_and_large_in_turn(runs)), deque[Run](), list[Run]()

    def read_until(count: int) -> None:
        """Run first passes until so many samples are ahead."""
        while unread and len(ahead) < count:
            run = unread.popleft()
            (ahead if run.until(FirstPass) else failed).append(run)

    def start_next_insertion() -> None:
        read_until(1)
        if ahead:
            ahead[0].until(InsertJunctions)

    start_next_insertion()
    while ahead:
        run = ahead.popleft()
        index = run.result_of(InsertJunctions)
        read_until(1)
        while unread and len(ahead) < MOST_FIRST_PASSES_AHEAD - 1 and not index.is_written():
            read_until(len(ahead) + 1)
        index.start_loading()
        read_until(len(ahead) + 1)
        run.until(SecondPass)
        start_next_insertion()
        yield run
    yield from failed


def _small_and_large_in_turn(runs: Sequence[Run]) -> list[Run]:
    """Inserting junctions takes as long for any sample, and only a large one has work enough to run beside that."""
    by_size = sorted(runs, key=lambda run: run.sample.input_bytes)
    return [by_size[-1 - place // 2 if place % 2 else place // 2] for place in range(len(runs))]
