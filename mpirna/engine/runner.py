"""Running a group's remaining stages, as far as is wanted at a time, so that groups can overlap."""

import shutil
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar, cast

from mpirna.engine.graph import Kind, SampleSteps
from mpirna.engine.group import Group
from mpirna.engine.stage import Sink, Sinks, Stage
from mpirna.errors import SampleFailedError
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import RunSetup
from mpirna.results.checkpoints import Checkpoint

S = TypeVar("S", bound=Stage)


class Stages:
    """It holds one object of each kind of stage. All ranks must first ask for a kind together."""

    def __init__(self, setup: RunSetup[Any]) -> None:
        self.setup = setup
        self.made: dict[Kind, Stage] = {}

    def __getitem__(self, kind: type[S]) -> S:
        if kind not in self.made:
            self.made[kind] = kind(self.setup)
        return cast(S, self.made[kind])

    def __contains__(self, kind: Kind) -> bool:
        return kind in self.made


class GroupRun:
    """The work that remains for one group. All its methods are collective."""

    def __init__(
        self,
        name: str,
        samples: Sequence[Sample],
        steps: Mapping[int, SampleSteps],
        remaining: Sequence[Kind],
        stages: Stages,
        find_checkpoint: Callable[[Sample, str], Checkpoint | None],
    ) -> None:
        """The samples have the same graph, and the same stages remain for all. `steps` go by their numbers."""
        self.name = name
        self.samples = samples
        self.remaining = remaining
        self.number = samples[0].number
        self.input_bytes = sum(sample.input_bytes for sample in samples)
        self._steps = steps
        self._graph = steps[self.number].graph
        self._stages = stages
        self._job = stages.setup.job
        self._find_checkpoint = find_checkpoint
        self._scratch = self._job.scratch_of(self.number)
        self._begin()

    def until(self, last: Kind) -> bool:
        """Run what remains up to that stage, and the stage itself. Tell whether the group goes on."""
        order = self._graph.wanted
        return self._run_all(order[: order.index(last) + 1])

    def until_before(self, kind: Kind) -> bool:
        """Run what remains before that stage, or all of it if the group has no such stage."""
        order = self._graph.wanted
        return self._run_all(order[: order.index(kind)] if kind in order else order)

    def finish(self) -> None:
        """Run the rest, and free the group's scratch."""
        if self._run_all(self.remaining):
            for kind in self.remaining:
                self._stages[kind].conclude(self._group_for(kind))
        self._free_scratch()

    def start_again(self) -> None:
        """Drop all that an attempt has done."""
        self._free_scratch()
        self._begin()

    def _begin(self) -> None:
        self._has_failed = False
        self._left = deque(self.remaining)
        self._results: dict[Kind, Any] = {}
        self._fed_sinks: set[Kind] = set()

    def _free_scratch(self) -> None:
        self._results.clear()
        self._job.world.barrier()
        self._job.world.node.once(lambda: shutil.rmtree(self._scratch, ignore_errors=True))

    def _run_all(self, kinds: Collection[Kind]) -> bool:
        try:
            while self._left and self._left[0] in kinds:
                self._job.progress.focus_on(self.name)
                self._run(self._left[0])
                self._left.popleft()
        except SampleFailedError:
            self._has_failed = True
            self._left.clear()
        return not self._has_failed

    def _run(self, kind: Kind) -> None:
        sources = self._graph.inputs[kind]
        inputs = list(map(self._result_of, sources))
        if issubclass(kind, Sink) and kind not in self._fed_sinks:
            self._feed(sources[0])
        self._results[kind] = self._stages[kind].run_on(self._group_for(kind), inputs)
        if kind.gives_stream and not self._sinks_of(kind):
            # A stream does its work only while it is read.
            self._feed(kind)

    def _sinks_of(self, source: Kind) -> list[type[Sink]]:
        return [kind for kind in self._left if issubclass(kind, Sink) and self._graph.inputs[kind][0] is source]

    def _feed(self, source: Kind) -> None:
        """Give a stream to all the sinks that remain for it, in one pass."""
        kinds = self._sinks_of(source)
        for kind in kinds:
            self._stages[kind].start(self._group_for(kind))
        self._result_of(source).feed(Sinks([self._stages[kind] for kind in kinds]))
        self._fed_sinks.update(kinds)

    def _result_of(self, kind: Kind) -> Any:
        """Return a stage's result from this run, or else from the checkpoints of the stage that stores it."""
        if kind not in self._results:
            store = self._graph.stores.get(kind)
            self._results[kind] = self._stages[kind].restore_for(self._group_for(store.kind if store else kind))
        return self._results[kind]

    def _group_for(self, kind: Kind) -> Group:
        checkpoints = {sample.number: self._steps[sample.number].checkpoints[kind] for sample in self.samples}
        study = self._stages.setup.study
        return Group(self.samples, checkpoints, self._find_checkpoint, self._scratch, study, self._job.world)
