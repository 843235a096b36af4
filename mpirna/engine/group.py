"""The engine's unit of work: samples that go through their stages together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mpirna.formats.arrays import Ints
from mpirna.genomics.sums import Sums
from mpirna.inputs.sample import Sample
from mpirna.inputs.study import Study
from mpirna.parallel.ranks import Ranks
from mpirna.results.checkpoints import Checkpoint

_SAMPLES_IN_A_MESSAGE = 256
"""The counts of a whole plate would not fit in one."""


@dataclass(frozen=True)
class Group:
    """A group of samples as one stage sees it. `call` makes groups of one sample, and `count` of many."""

    all_samples: Sequence[Sample]
    """Those that have failed since the group began are among them."""
    checkpoints: Mapping[int, Checkpoint]
    """The stage's own, by the samples' numbers."""
    find_checkpoint: Callable[[Sample, str], Checkpoint | None]
    """It gives a sample's checkpoint of another stage, by that stage's marker."""
    scratch: Path
    """A folder on this node, which is removed when the group is finished."""
    study: Study
    world: Ranks

    @property
    def samples(self) -> list[Sample]:
        """The samples that have not failed."""
        return [sample for sample in self.all_samples if sample.number in self.study.samples]

    def add_up(self, sums: Sums, use: Callable[[Sample, Mapping[str, Ints]], object]) -> None:
        """Add up all ranks' sums, and call `use` on the first rank with each sample's. It empties them. Collective."""
        samples = self.samples
        for start in range(0, len(samples), _SAMPLES_IN_A_MESSAGE):
            some_samples = samples[start : start + _SAMPLES_IN_A_MESSAGE]
            total = self.world.reduce(sums.take(sample.number for sample in some_samples), Sums.merge)
            if self.world.is_first:
                for sample in some_samples:
                    use(sample, total.of(sample.number))
        self.world.barrier()
