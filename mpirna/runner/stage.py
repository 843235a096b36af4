"""What a stage is. Its class says all that the plan, a rerun, the progress and the trace need to know of it."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

from mpirna.formats.state.markers import Settings
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import Setup
from mpirna.options.settings import flag_settings
from mpirna.results.checkpoints import Checkpoint


class Stage:
    """A step of a command. One object serves all samples, and its constructor checks the tools and files it uses.

    `run(sample, checkpoint, *inputs)` does the work on all ranks, and returns what later stages get.
    A stage with a marker ends by saving its checkpoint.
    """

    name: ClassVar[str] = ""
    """As a plan calls it."""
    task: ClassVar[str] = ""
    """As the progress and the trace call its tasks."""
    share: float = 0
    """Of the progress: roughly its CPU seconds per million pairs."""
    marker: ClassVar[str] = ""
    """Its checkpoint's name. A stage without one runs whenever a later one needs it."""
    outputs: ClassVar[tuple[str, ...]] = ()
    """The suffixes of its results."""
    only_serves_others: ClassVar[bool] = False
    """Whether its checkpoint is of no use once the later stages are finished."""

    def __init__(self, setup: Setup[Any]) -> None:
        self._genome, self._job = setup.genome, setup.job

    @staticmethod
    def depends_on(options: Any) -> tuple[object, ...]:
        """The options that can change its result. Those of the stages that it gets inputs from count too.

        Only list them: it is given the fields' names in place of their values.
        """
        return ()

    def also_depends_on(self, sample: Sample) -> Settings:
        """Such as a tool's version."""
        return {}

    def writes(self, suffix: str, sample: Sample) -> bool:
        """Whether this run gives the sample that one of the `outputs`."""
        return True

    def restore(self, sample: Any, checkpoint: Checkpoint) -> object:
        """What `run` returns, from the checkpoint of an earlier run."""
        return checkpoint

    def finish_checks(self) -> None:
        """Wait for checks that it began on the side. Collective."""

    @classmethod
    def option_settings(cls, options: object) -> Settings:
        return flag_settings(options, cls.depends_on)

    @classmethod
    def kinds(cls) -> Iterator[type[Self]]:
        """All that derive from this class."""
        for kind in cls.__subclasses__():
            yield from (kind, *kind.kinds())


class SampleStage(Stage):
    """A stage of `call` that takes one sample at a time."""


class CohortStage(Stage):
    """A stage of `call` that takes all samples together, once they are finished."""

    def of_all_samples(self) -> Settings:
        """What it depends on beside its options and the samples' results."""
        return {}
