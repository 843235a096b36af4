"""What a run will do, replace and remove. A dry run prints it, and any other announces it and carries it out."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from mpirna.inputs.setup import Setup
from mpirna.report.progress import some_names
from mpirna.results.checkpoints import Checkpoint, Place
from mpirna.results.output_folder import MERGED_OUTPUTS, OutputFolder
from mpirna.runtime.memory import gib

FINISHED = "finished by an earlier run"
ALWAYS_WRITTEN = ("run.json", "report.html", "qc.csv")


def work_in_words(remaining: Sequence[Checkpoint], has_begun: bool) -> str:
    stages = ", ".join(checkpoint.stage for checkpoint in remaining)
    markers = ((checkpoint.marker(), checkpoint.settings) for checkpoint in remaining)
    if changes := dict.fromkeys(name for marker, settings in markers if marker for name in marker.changes(settings)):
        return f"{' and '.join(changes)} changed, so redoing {stages}"
    return FINISHED if not stages else f"going on with {stages}" if has_begun else stages


class Plan:
    """For the first rank."""

    def __init__(self, out: OutputFolder, merged_outputs: Collection[str]) -> None:
        """`merged_outputs` are those that the run writes, beside ALWAYS_WRITTEN."""
        self._out, self._written = out, {*ALWAYS_WRITTEN, *merged_outputs}
        self._work = defaultdict[str, list[str]](list)
        self._replaced, self._removed = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)

    def add_work(self, sample: str, work: str) -> None:
        self._work[work].append(sample)

    def add_outdated(self, place: Place, written_again: Collection[str]) -> None:
        there = [suffix for own in place.outdated.values() for suffix in own if place.result(suffix).exists()]
        if replaced := [_shown(suffix) for suffix in there if suffix in written_again]:
            self._replaced[", ".join(replaced)].append(place.name)
        if removed := [_shown(suffix) for suffix in there if not (suffix in written_again or place.is_input(suffix))]:
            self._removed[", ".join(removed)].append(place.name)

    def tell(self, setup: Setup[Any]) -> None:
        lines = [f"{some_names(samples)}: {work}" for work, samples in self._work.items()]
        lines += [f"Replaces {files}" for files in self._files(self._replaced, self._written)]
        removed = self._files(self._removed, set(self._out.stale) - self._written)
        removals = [f"Removes {files}, which would not agree with the new results." for files in removed]
        if setup.options.dry_run:
            return print(*_dry_run_lines([*lines, *removals], setup), sep="\n", flush=True)
        for line in lines:
            setup.job.progress.say(line)
        for line in removals:
            setup.job.progress.warn(line)

    def _files(self, of_samples: dict[str, list[str]], merged: Collection[str]) -> Iterator[str]:
        yield from (f"{files} of {some_names(samples)}" for files, samples in of_samples.items())
        ours = (name for name in MERGED_OUTPUTS if name in merged and name not in self._out.foreign)
        if names := dict.fromkeys(name.partition("/")[0] for name in ours if (self._out.path / name).exists()):
            yield ", ".join(names)


def _shown(suffix: str) -> str:
    return suffix if "/" in suffix else f"S.{suffix}"


def _dry_run_lines(work: Sequence[str], setup: Setup[Any]) -> Iterator[str]:
    samples, job = setup.study.samples.values(), setup.job
    yield f"Samples: {len(samples):,}, with {gib(sum(sample.input_bytes for sample in samples))} of input"
    yield from (f"  {line}" for line in work)
    yield f"Tools: {', '.join(f'{tool} {version}' for tool, version in setup.versions.items()) or 'none'}"
    if setup.has_fastq:
        yield f"Index: {setup.index_folder or 'to be built first. Its size is estimated'}"
    yield f"Ranks: {job.world.size} on {len(job.world.nodes)} node(s)"
    yield from job.roles.summary
    yield "Nothing was written. Without --dry-run, this plan is carried out."
