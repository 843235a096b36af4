"""A sample's stages as a graph, and which of them a rerun needs. None of this needs MPI or a tool."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, ParamSpec, Protocol, TypeVar, cast

from mpirna.formats.state.markers import Settings
from mpirna.results.checkpoints import Checkpoint, Place
from mpirna.runner.stage import Stage

Inputs = ParamSpec("Inputs")
Result = TypeVar("Result", covariant=True)
Kind = type[Stage]


class HasRun(Protocol[Inputs, Result]):
    def run(self, sample: Any, checkpoint: Checkpoint, /, *args: Inputs.args, **kwargs: Inputs.kwargs) -> Result: ...


class Steps:
    """A list of stages and their inputs. Calling it adds a stage, and returns a stand-in for the stage's result."""

    def __init__(self) -> None:
        self.inputs: dict[Kind, tuple[Kind, ...]] = {}
        """In the order in which the stages run."""
        self.kept_in: dict[Kind, Kind] = {}

    def __call__(
        self, stage: Callable[..., HasRun[Inputs, Result]], *args: Inputs.args, **named: Inputs.kwargs
    ) -> Result:
        assert not named and cast(Kind, stage) not in self.inputs, "a stage is listed once, with its inputs in order"
        self.inputs[cast(Kind, stage)] = cast(tuple[Kind, ...], args)
        return cast(Result, stage)

    def can_read_back(self, result: object, files: object) -> None:
        """A rerun gets this result from the files of that later stage."""
        self.kept_in[cast(Kind, result)] = cast(Kind, files)

    def checkpoints(self, place: Place, common: Settings, own: Callable[[Kind], Settings]) -> "SampleSteps":
        """Each stage's settings are its `own`, with those of all that it is made from."""
        made: dict[Kind, Checkpoint] = {}
        for kind, inputs in self.inputs.items():
            inherited = {name: value for earlier in inputs for name, value in made[earlier].settings.items()}
            made[kind] = Checkpoint(kind.name, kind.marker, common | inherited | own(kind), place, bool(kind.outputs))
        return SampleSteps(self, made, place)


@dataclass(frozen=True)
class SampleSteps:
    """One sample's steps with their checkpoints."""

    graph: Steps
    checkpoints: dict[Kind, Checkpoint]
    place: Place

    def remaining(self, read_later: Collection[Kind] = ()) -> list[Kind]:
        """The unfinished stages, and those that they need and cannot restore.

        The files of the stages in `read_later` are checked in full, since merged outputs will be made of them.
        """
        goals = (kind for kind in self.checkpoints if kind.marker and not kind.only_serves_others)
        unseen = [kind for kind in goals if not self.checkpoints[kind].holds(kind in read_later)]
        needed, restorable = set[Kind](), set[Kind]()
        while unseen:
            needed.add(kind := unseen.pop())
            for earlier in set(self.graph.inputs[kind]).difference(needed, unseen, restorable):
                (restorable.add if self._can_restore(earlier) else unseen.append)(earlier)
            if (later := self.graph.kept_in.get(kind)) and later not in {*needed, *unseen}:
                unseen.append(later)
        return [kind for kind in self.checkpoints if kind in needed]

    def outdated(self, remaining: Collection[Kind]) -> dict[str, tuple[str, ...]]:
        """Return the suffixes of the results that will be made again, by their markers."""
        return {kind.marker: kind.outputs for kind in remaining if kind.outputs}

    def has_begun(self) -> bool:
        return any(checkpoint.key and checkpoint.marker() for checkpoint in self.checkpoints.values())

    def _can_restore(self, kind: Kind) -> bool:
        if not (kind.marker and self.checkpoints[kind].holds(reads_all=True)):
            return False
        if not (later := self.graph.kept_in.get(kind)):
            return True
        marker = self.checkpoints[later].marker()  # Its own settings need not hold.
        return bool(marker and marker.is_intact(self.place.out, reads_all=True))
