"""What a run will do, replace and remove. A dry run prints it, and any other announces it and carries it out."""

import csv
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mpirna.formats.tables import read_qc_csv
from mpirna.workflows.job import Job
from mpirna.workflows.memory import gib
from mpirna.workflows.stages import MERGED_OUTPUTS
from mpirna.workflows.study import Study

FINISHED = "finished by an earlier run"
ALWAYS_WRITTEN = ("run.json", "report.html", "qc.csv")


@dataclass
class Plan:
    out: Path
    study: Study
    work: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    """The samples for each piece of work, which is in words."""
    files: dict[tuple[bool, str], list[int]] = field(default_factory=lambda: defaultdict(list))
    """The samples that lose these files, by whether they are written again."""
    stale: list[str] = field(default_factory=list)
    """The merged outputs that go before the first new result comes."""
    written: list[str] = field(default_factory=list)
    """The merged outputs that the run writes."""

    def add_files(self, number: int, suffixes: Iterable[str], written: Collection[str]) -> None:
        """Those of a sample's files that will go, if they are there."""
        name = self.study.entries[number].name
        there = [suffix for suffix in suffixes if (self.out / "samples" / name / f"{name}.{suffix}").exists()]
        for is_written in (True, False):
            if own := [f"S.{suffix}" for suffix in there if (suffix in written) == is_written]:
                self.files[is_written, ", ".join(own)].append(number)

    def has_other_samples(self) -> bool:
        """Than the merged outputs that are there."""
        with suppress(OSError, ValueError, KeyError, csv.Error):
            earlier = [row["sample"] for row in read_qc_csv(self.out / "qc.csv") if row["status"] == "ok"]
            return earlier != [sample.name for sample in self.study.samples.values()]
        return True

    def clear_merged_outputs(self) -> None:
        """For ranks of the first node. qc.csv goes last, since it tells which samples the others hold."""
        for name in sorted(self.stale, key=lambda name: name == "qc.csv"):
            (self.out / name).unlink(missing_ok=True)
        self.stale = []

    def lines(self) -> Iterator[str]:
        yield from (f"{self.study.names_of(numbers)}: {what}" for what, numbers in self.work.items())
        yield from (f"Replaces {what}" for what in self._going(True))

    def removals(self) -> list[str]:
        return [f"Removes {what}, which would not agree with the new results." for what in self._going(False)]

    def _going(self, is_written: bool) -> Iterator[str]:
        for (again, files), numbers in self.files.items():
            if again == is_written:
                yield f"{files} of {self.study.names_of(numbers)}"
        going = self.written if is_written else set(self.stale).difference(self.written)
        if names := [name for name in MERGED_OUTPUTS if name in going and (self.out / name).exists()]:
            yield ", ".join(names)

    def announce(self, job: Job) -> None:
        lines, removals = job.world.once(lambda: (list(self.lines()), self.removals()))
        for line in lines:
            job.progress.say(line)
        for line in removals:
            job.progress.warn(line)

    def show(self, versions: Mapping[str, str], index: Path | None, job: Job) -> None:
        """All that a dry run prints."""
        study = self.study

        def lines() -> Iterable[str]:
            size = sum(study.entries[number].input_bytes for number in study.samples)
            yield f"Samples: {len(study.samples):,}, with {gib(size)} of input"
            yield from (f"  {line}" for line in [*self.lines(), *self.removals()])
            yield f"Tools: {', '.join(f'{tool} {version}' for tool, version in versions.items()) or 'none'}"
            if any(sample.lanes for sample in study.samples.values()):
                yield f"Index: {index or 'to be built first. Its size is estimated'}"
            yield f"Ranks: {job.world.size} on {len(job.world.nodes)} node(s)"
            yield from job.roles.summary
            yield "Nothing was written. Without --dry-run, this plan is carried out."

        job.gather_warnings()
        job.world.once(lambda: print(*lines(), sep="\n", flush=True))
        study.raise_failures(job, "The others would be done.")
