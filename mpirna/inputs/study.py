"""A run's samples: read from the command line or the sheet, and looked at before any work."""

import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import TypeVar

from mpirna.errors import MpirnaError, Problems, SampleFailedError
from mpirna.formats.remote.secrets import without_secrets
from mpirna.formats.samples.folder import as_sheet
from mpirna.formats.samples.sheet import SampleEntry
from mpirna.genomics.genes import Genes
from mpirna.inputs.piped import with_pipes_copied
from mpirna.inputs.sample import Sample
from mpirna.options.common import ReadOptions
from mpirna.report.progress import some_names
from mpirna.runtime.job import Job

T = TypeVar("T")

_MAX_LISTED_FAILURES = 10


@dataclass(frozen=True)
class Study:
    """A run's samples and genes, with a record of the samples that have failed.

    A sample's number is its index in `entries`. All ranks know of the same failures.
    """

    entries: list[SampleEntry]
    genes: Genes
    keep_going: bool
    samples: dict[int, Sample] = field(default_factory=dict)
    """The samples that have not failed, by number."""
    failed: dict[int, str] = field(default_factory=dict)
    """The error message of each sample that has failed, by number."""
    _faults: dict[int, object] = field(default_factory=dict)
    """The causes of failure that this rank has found and not yet told the others, by sample number."""

    @property
    def has_umis(self) -> bool:
        return any(sample.umis for sample in self.samples.values())

    def fail(self, number: int, cause: object) -> None:
        """Mark a sample as failed. This ends the run, unless it is to keep going."""
        self.fail_all({number: cause})

    def fail_all(self, causes: Mapping[int, object]) -> None:
        """Mark several samples as failed, each with its cause. This ends the run, unless it is to keep going.

        A tumour fails with its normal.
        """
        for number, cause in sorted(causes.items()):
            self.samples.pop(number, None)
            entry = self.entries[number]
            message = without_secrets(entry.as_given(str(cause)))
            self.failed.setdefault(number, f"sample {entry.name}: {message}")
        if not self.keep_going:
            Problems(map(MpirnaError, self.failed.values())).raise_any()
        without_normal = {
            number: f"its normal, {self.entries[sample.normal].name}, has failed."
            for number, sample in self.samples.items()
            if sample.normal is not None and sample.normal in self.failed
        }
        if without_normal:
            self.fail_all(without_normal)

    @contextmanager
    def noting_faults(self, number: int) -> Iterator[None]:
        """Catch an MpirnaError in work on a sample's records that only this rank does, and note it as the sample's.

        The error ends the run, unless it is to keep going. `agree_on_faults` must follow.
        """
        try:
            yield
        except MpirnaError as error:
            cause = f"{self.samples[number].first_file}: {error}"
            self._faults.setdefault(number, cause)
            if not self.keep_going:
                self.fail(number, cause)

    def agree_on_faults(self, job: Job) -> None:
        """Fail, on every rank, the samples for which any rank has noted a fault. Collective."""
        self.fail_all(job.world.combine(self._faults, operator.or_))
        self._faults.clear()

    def share_failures(self, job: Job) -> None:
        """Tell all ranks of the samples that failed while the ranks worked in separate teams. Collective."""
        self.failed.update(job.world.combine(self.failed, operator.or_))
        for number in self.failed:
            self.samples.pop(number, None)

    def require(self, number: int) -> None:
        """Raise SampleFailedError if the sample has failed, so that its remaining stages are skipped."""
        if number in self.failed:
            raise SampleFailedError

    def layout_of(self, number: int) -> str:
        """Return "paired" or "single". For a failed sample the sheet decides, and "" means that it does not tell."""
        sample = self.samples.get(number)
        entry = self.entries[number]
        if not sample and entry.is_aligned:
            return ""
        is_paired = sample.is_paired if sample else len(entry.lanes[0].files) == 2
        return "paired" if is_paired else "single"

    def examine(self, look: Callable[[int], T], job: Job) -> dict[int, T]:
        """Call `look` with the number of each sample that has not failed, and return the results by number.

        The ranks share the samples, and all get all results. A sample fails if `look` raises MpirnaError. Collective.
        """
        world = job.world
        results: dict[int, T] = {}
        causes: dict[int, object] = {}
        for number in range(world.rank, len(self.entries), world.size):
            world.monitor.check()
            if number in self.failed:
                continue
            try:
                results[number] = look(number)
            except MpirnaError as error:
                causes[number] = str(error)
        self.fail_all(world.combine(causes, operator.or_))
        all_results = world.combine(results, operator.or_)
        return dict(sorted(all_results.items()))

    def names_of(self, numbers: list[int]) -> str:
        """Return the names of these samples as a short list for a message."""
        return some_names([self.entries[number].name for number in numbers])

    def warn_about(self, numbers: list[int], what: str, job: Job) -> None:
        """Give one warning that names these samples, unless there are none. The report flags them."""
        if numbers:
            job.progress.warn(f"{what}.", [self.entries[number].name for number in numbers])

    def warn_of_setting(self, numbers: list[int], what: str, job: Job) -> None:
        """Give one warning of what an option means for these samples. They are not at fault, and are not flagged."""
        if numbers:
            job.progress.warn(f"{self.names_of(numbers)}: {what}.")

    def raise_failures(self, job: Job, others: str = "qc.csv marks them; the rest are done.") -> None:
        """At the end of a run that kept going, raise an error that lists the failed samples, if any. Collective.

        `others` is a sentence about what became of the other samples.
        """
        if self.failed:
            listed = sorted(self.failed)[:_MAX_LISTED_FAILURES]
            failures = "".join(f"\n  - {self.failed[number]}" for number in listed)
            job.world.barrier()
            raise MpirnaError(f"{len(self.failed):,} of the samples failed. {others}{failures}")


def inspect_study(
    read_inputs: Callable[[], tuple[list[SampleEntry], Genes]], options: ReadOptions, staging: Path, job: Job
) -> Study:
    """Return the run's study. Collective.

    The first rank reads the sheet and the annotation, and copies any pipes to `staging`. Then all ranks share the look
    at the files' first reads.
    """
    entries, genes = job.world.once(job.traced("check", read_inputs))
    if options.folder_of_reads and options.dry_run:
        job.progress.say(f"The files of {options.folder_of_reads} make this sheet:\n{as_sheet(entries).rstrip()}")
    for warning in genes.warnings:
        job.progress.warn(warning)
    entries = job.world.once(job.traced("check", lambda: with_pipes_copied(entries, staging, job)))
    study = Study(entries, genes, options.keep_going)
    # Read groups are numbered through the whole run, with one number for each lane.
    first_groups = [0, *accumulate(len(entry.lanes) for entry in entries)]

    def inspect(number: int) -> Sample:
        return Sample.inspect(
            entries[number], number, first_groups[number], options.quality_offset, job.limits.span_bytes
        )

    inspect_all = job.traced("check", lambda: study.examine(inspect, job))
    study.samples.update(inspect_all())
    interleaved = [
        number for number, sample in study.samples.items() if any(lane.is_interleaved for lane in sample.lanes)
    ]
    if interleaved:
        job.progress.say(f"{study.names_of(interleaved)}: the reads are interleaved pairs")
    return study
