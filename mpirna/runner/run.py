"""Running a sample's remaining stages, as far as is wanted at a time, so that samples can overlap."""

import shutil
from collections import deque
from collections.abc import Sequence
from typing import Any, TypeVar, cast

from mpirna.errors import SampleFailedError
from mpirna.inputs.setup import Setup
from mpirna.runner.stage import Stage
from mpirna.runner.steps import Kind, SampleSteps
from mpirna.runtime.job import Job

S = TypeVar("S", bound=Stage)


class Stages:
    """One object of each kind of stage, made when it is first asked for. That is collective."""

    def __init__(self, setup: Setup[Any]) -> None:
        self._setup, self.made = setup, dict[Kind, Stage]()

    def __getitem__(self, kind: type[S]) -> S:
        if kind not in self.made:
            self.made[kind] = kind(self._setup)
        return cast(S, self.made[kind])


class Run:
    """All its methods are collective. Once the sample has failed they do nothing."""

    def __init__(self, sample: Any, steps: SampleSteps, remaining: list[Kind], stages: Stages, job: Job) -> None:
        """`sample` is a Sample, or the cohort."""
        self.sample, self.steps, self.remaining = sample, steps, remaining
        self._has_failed = False
        self._left, self._stages, self._job = deque(remaining), stages, job
        self._results: dict[Kind, Any] = {}

    def until(self, last: Kind) -> bool:
        """Run what remains up to that stage, and the stage itself. Returns whether the sample goes on."""
        order = list(self.steps.checkpoints)
        return self._run_all(order[: order.index(last) + 1])

    def until_before(self, kind: Kind) -> bool:
        """All that remains, if the sample has no such stage."""
        order = list(self.steps.checkpoints)
        return self._run_all(order[: order.index(kind)] if kind in order else order)

    def result_of(self, kind: Kind) -> Any:
        """From this run, or else from the stage's checkpoint."""
        if kind not in self._results:
            source = self.steps.checkpoints[self.steps.graph.kept_in.get(kind, kind)]
            self._results[kind] = self._stages[kind].restore(self.sample, source)
        return self._results[kind]

    def finish(self) -> None:
        """Run the rest, and free the sample's scratch."""
        self._run_all(self.remaining)
        world = self._job.world
        self._results.clear()
        world.barrier()
        world.node.once(lambda: shutil.rmtree(self._job.scratch_of(self.sample.number), ignore_errors=True))

    def _run_all(self, kinds: Sequence[Kind]) -> bool:
        try:
            while self._left and self._left[0] in kinds:
                kind = self._left.popleft()
                self._job.progress.focus_on(self.sample.name)
                inputs = [self.result_of(earlier) for earlier in self.steps.graph.inputs[kind]]
                stage: Any = self._stages[kind]
                self._results[kind] = stage.run(self.sample, self.steps.checkpoints[kind], *inputs)
        except SampleFailedError:
            self._has_failed = True
            self._left.clear()
        return not self._has_failed
