"""What a run will do, replace and move. A dry run prints it, and any other announces it and carries it out."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from mpirna.inputs.setup import RunSetup
from mpirna.report.progress import some_names
from mpirna.results import upgrade
from mpirna.results.checkpoints import Checkpoint
from mpirna.results.names import PREVIOUS, result_name
from mpirna.results.output_folder import OutputFolder
from mpirna.runtime.memory import gib

FINISHED = "finished by an earlier run"

_REPLACES = "Replaces {files}"
_KEEPS_OLD = "Replaces {files}, and keeps the old in {previous}, since they may hold what the new do not"
_MOVES = "Moves {files} to {previous}, since this command does not give them."


def work_in_words(remaining: Sequence[Checkpoint], has_begun: bool) -> str:
    """Say which stages remain, and what has changed since an earlier run finished them."""
    stages = ", ".join(checkpoint.stage for checkpoint in remaining)
    release_reasons = upgrade.reasons_for_redoing(remaining)
    changes: list[str] = []
    for checkpoint in remaining:
        marker = checkpoint.marker()
        if marker:
            changes.extend(checkpoint.changes(marker))
    changed = [name for name in dict.fromkeys(changes) if name not in release_reasons]
    reasons = []
    if release_reasons:
        distinct_reasons = dict.fromkeys(release_reasons.values())
        reasons.append(f"an earlier release {' and '.join(distinct_reasons)}")
    if changed:
        reasons.append(f"{' and '.join(changed)} changed")
    if reasons:
        return f"{', and '.join(reasons)}, so redoing {stages}"
    if not stages:
        return FINISHED
    return f"going on with {stages}" if has_begun else stages


class Announcement:
    """It collects what the run will do to samples and files, and tells the user. For the first rank."""

    def __init__(self, out: OutputFolder) -> None:
        self._out = out
        self._work = defaultdict[str, list[str]](list)
        self._fates = defaultdict[tuple[str, str], list[str]](list)
        """The samples, by what happens and to which of their files. Merged outputs have no samples."""

    def add_work(self, sample: str, work: str) -> None:
        self._work[work].append(sample)

    def add_sample(self, sample: str, wanted: Collection[str], renewed: Mapping[str, Collection[str]]) -> None:
        """Note what will happen to the sample's files.

        It ends with the `wanted` suffixes. `renewed` has those that are made anew, each with its sources.
        """
        files = defaultdict[str, list[str]](list)
        for suffix in self._out.suffixes:
            fate = self._fate(result_name(sample, suffix), suffix in wanted, renewed.get(suffix))
            if fate:
                files[fate].append(suffix if "/" in suffix else f"S.{suffix}")
        for fate, names in files.items():
            self._fates[fate, ", ".join(names)].append(sample)

    def add_merged_outputs(self, wanted: Collection[str], finished: Collection[str], sources: Collection[str]) -> None:
        """Note what will happen to the merged outputs.

        All that are `wanted` are made anew from the `sources`, except those that are `finished`.
        """
        files = defaultdict[str, list[str]](list)
        for name in self._out.merged_outputs:
            if name == "trace.h5":
                continue
            new_sources = None if name in finished else sources
            fate = self._fate(name, name in wanted, new_sources)
            if fate:
                # Files in a folder are announced by the folder's name.
                files[fate].append(name.partition("/")[0])
        for fate, names in files.items():
            self._fates[fate, ", ".join(dict.fromkeys(names))] = []

    def tell(self, setup: RunSetup[Any]) -> None:
        """Print the plan of a dry run, or else show it as messages, with a warning for the files that move."""
        lines = [f"{some_names(samples)}: {work}" for work, samples in self._work.items()]
        moves: list[str] = []
        for (fate, files), samples in self._fates.items():
            whose = f" of {some_names(samples)}" if samples else ""
            line = fate.format(files=files + whose, previous=setup.options.out / PREVIOUS)
            if fate == _MOVES:
                moves.append(line)
            else:
                lines.append(line)
        if setup.options.dry_run:
            print(*_dry_run_lines([*lines, *moves], setup), sep="\n", flush=True)
            return
        for line in lines:
            setup.job.progress.say(line)
        for line in moves:
            setup.job.progress.warn(line)

    def _fate(self, name: str, is_wanted: bool, new_sources: Collection[str] | None) -> str:
        """Return the sentence for this file, or nothing if it stays or is not there."""
        custodian = self._out.custodian
        if name in custodian.inputs or not custodian.is_ours(name):
            return ""
        if not is_wanted:
            return _MOVES
        if new_sources is None:
            return ""
        return _KEEPS_OLD if custodian.would_be_kept(name, new_sources) else _REPLACES


def _dry_run_lines(work: Sequence[str], setup: RunSetup[Any]) -> Iterator[str]:
    samples = setup.study.samples.values()
    job = setup.job
    input_bytes = sum(sample.input_bytes for sample in samples)
    yield f"Samples: {len(samples):,}, with {gib(input_bytes)} of input"
    for line in work:
        yield f"  {line}"
    tools = ", ".join(f"{tool} {version}" for tool, version in setup.versions.items())
    yield f"Tools: {tools or 'none'}"
    if setup.has_fastq:
        yield f"Index: {setup.index_folder or 'to be built first. Its size is estimated'}"
    yield f"Ranks: {job.world.size} on {len(job.world.nodes)} node(s)"
    yield from job.roles.summary
    yield "Nothing was written. Without --dry-run, this plan is carried out."
