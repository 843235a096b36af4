"""A run's samples: read from the command line or the sheet, and looked at before any work."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import TypeVar

from mpirna.errors import MpirnaError, Problems, SampleFailedError
from mpirna.formats.remote.secrets import without_secrets
from mpirna.formats.samples.sheet import SampleEntry
from mpirna.genomics.genes import Genes
from mpirna.inputs.piped import with_pipes_copied
from mpirna.inputs.sample import Sample
from mpirna.options.common import ReadOptions
from mpirna.report.progress import some_names
from mpirna.runtime.job import Job

T = TypeVar("T")


@dataclass(frozen=True)
class Study:
    """A sample's number is its place in `entries`. All ranks know of the same failures."""

    entries: list[SampleEntry]
    genes: Genes
    keep_going: bool
    samples: dict[int, Sample] = field(default_factory=dict)
    """Those that have not failed."""
    failed: dict[int, str] = field(default_factory=dict)
    _faults: dict[int, object] = field(default_factory=dict)

    @property
    def has_umis(self) -> bool:
        return any(sample.umis for sample in self.samples.values())

    def fail(self, number: int, cause: object) -> None:
        """Ends the run, unless it is to keep going."""
        self.fail_all({number: cause})

    def fail_all(self, causes: dict[int, object]) -> None:
        for number, cause in sorted(causes.items()):
            self.samples.pop(number, None)
            entry = self.entries[number]
            self.failed.setdefault(number, f"sample {entry.name}: {without_secrets(entry.as_given(str(cause)))}")
        if not self.keep_going:
            Problems(map(MpirnaError, self.failed.values())).raise_any()

    @contextmanager
    def noting_faults(self, number: int) -> Iterator[None]:
        """For work on a sample's records that only this rank does. `agree_on_faults` must follow."""
        try:
            yield
        except MpirnaError as error:
            cause = f"{self.samples[number].first_file}: {error}"
            self._faults.setdefault(number, cause)
            if not self.keep_going:
                self.fail(number, cause)

    def agree_on_faults(self, job: Job) -> None:
        """Collective."""
        self.fail_all(job.world.combine(self._faults, operator.or_))
        self._faults.clear()

    def share_failures(self, job: Job) -> None:
        """After work in teams. Collective."""
        self.failed.update(job.world.combine(self.failed, operator.or_))
        for number in self.failed:
            self.samples.pop(number, None)

    def require(self, number: int) -> None:
        """Leave the sample's stages if it has failed."""
        if number in self.failed:
            raise SampleFailedError

    def layout_of(self, number: int) -> str:
        """Of a failed sample too, as far as the sheet tells."""
        sample, entry = self.samples.get(number), self.entries[number]
        if not sample and entry.is_aligned:
            return ""
        return "paired" if (sample.is_paired if sample else len(entry.lanes[0].files) == 2) else "single"

    def examine(self, look: Callable[[int], T], job: Job) -> dict[int, T]:
        """The ranks share a look at each sample that has not failed. One for which it raises fails."""
        world, found, causes = job.world, dict[int, T](), dict[int, object]()
        for number in range(world.rank, len(self.entries), world.size):
            world.monitor.check()
            try:
                found |= {} if number in self.failed else {number: look(number)}
            except MpirnaError as error:
                causes[number] = str(error)
        self.fail_all(world.combine(causes, operator.or_))
        return dict(sorted(world.combine(found, operator.or_).items()))

    def names_of(self, numbers: list[int]) -> str:
        return some_names([self.entries[number].name for number in numbers])

    def warn_about(self, numbers: list[int], what: str, job: Job) -> None:
        if numbers:
            job.progress.warn(f"{what}.", [self.entries[number].name for number in numbers])

    def raise_failures(self, job: Job, others: str = "qc.csv marks them; the rest are done.") -> None:
        """At the end of a run that kept going."""
        if self.failed:
            failures = "".join(f"\n  - {message}" for message in map(self.failed.get, sorted(self.failed)[:10]))
            job.world.barrier()
            raise MpirnaError(f"{len(self.failed):,} of the samples failed. {others}{failures}")


def inspect_study(
    read_inputs: Callable[[], tuple[list[SampleEntry], Genes]], options: ReadOptions, staging: Path, job: Job
) -> Study:
    """The first rank reads the sheet and the annotation, and all look at the files' first reads."""
    entries, genes = job.world.once(job.traced("check", read_inputs))
    for warning in genes.warnings:
        job.progress.warn(warning)
    entries = job.world.once(job.traced("check", lambda: with_pipes_copied(entries, staging, job)))
    study, first_groups = Study(entries, genes, options.keep_going), [0, *accumulate(len(e.lanes) for e in entries)]

    def inspect(number: int) -> Sample:
        return Sample.inspect(
            entries[number], number, first_groups[number], options.quality_offset, job.limits.span_bytes
        )

    study.samples.update(job.traced("check", lambda: study.examine(inspect, job))())
    if mixed := [n for n, sample in study.samples.items() if any(lane.is_interleaved for lane in sample.lanes)]:
        job.progress.say(f"{study.names_of(mixed)}: the reads are interleaved pairs")
    return study
