"""What `call` has finished of each sample, and with which settings.

A finished stage has a marker in OUT/.mpirna/samples/KEY. The marker is written after the stage's files have their
names, and removed before any of them is.
"""

import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from mpirna.errors import LostWorkError
from mpirna.formats.files import atomic
from mpirna.formats.journal import Journal
from mpirna.formats.markers import Marker, Settings, digest_of
from mpirna.genomics.junctions import novel_junctions
from mpirna.workflows.sample import Sample
from mpirna.workflows.stages import ALIGNMENT, CALLING, COUNTING, DUPLICATES, FILTERING, FIRST_PASS, STAGES, lineage


class Remaining(NamedTuple):
    stages: list[str]
    """In order. Without ALIGNMENT among them, records come from the sample's own BAM."""
    changes: list[str]
    """The settings that differ from those of results that were finished."""
    is_new: bool


@dataclass
class Checkpoints:
    """Its methods are for one rank."""

    out: Path
    settings: dict[str, Settings]
    """For each stage that this run wants, what it depends on beside its parent."""
    common: Settings
    of_fastq: set[int] = field(default_factory=set)
    """The samples that the aligner's settings apply to."""
    of_sample: Mapping[int, Mapping[str, Settings]] = field(default_factory=dict)
    is_afresh: bool = False
    """Whether earlier markers are ignored, as by a dry run with --force."""

    def wanted(self) -> list[str]:
        """The stages of a new sample, in order."""
        return [stage for stage in STAGES if stage in self.settings and stage != FIRST_PASS]

    def remaining(self, sample: Sample, is_genotyped: bool) -> Remaining:
        """Files that the remaining work will read are checked in full. If it `is_genotyped`, its gVCF is one."""
        read = {COUNTING, FILTERING} if is_genotyped else {COUNTING}
        if (stages := self._unfinished(sample, read)) == [FILTERING]:
            stages = self._unfinished(sample, {*read, CALLING})
        if stages and stages != [FILTERING]:
            stages = self._unfinished(sample, STAGES)
        markers = {stage: marker for stage in self.wanted() if (marker := self._read(sample, stage))}
        changes = (name for stage, own in markers.items() for name in own.changes(self.settings_of(sample, stage)))
        return Remaining(stages, list(dict.fromkeys(changes)), not markers)

    def _unfinished(self, sample: Sample, read: Collection[str]) -> list[str]:
        stages = {stage for stage in self.wanted() if not self.holds(sample, stage, stage in read)}
        if DUPLICATES in stages:
            marker = self._read(sample, DUPLICATES)
            if not (marker and marker.is_intact(self.out, DUPLICATES in read)):
                stages.add(ALIGNMENT)
        if ALIGNMENT in stages:
            stages.add(DUPLICATES)
        if FILTERING not in stages:
            stages.discard(CALLING)
        return [stage for stage in STAGES if stage in stages]

    def holds(self, sample: Sample, stage: str, reads_all: bool = False) -> bool:
        marker = self._read(sample, stage)
        if not marker or marker.changes(self.settings_of(sample, stage)) or not marker.is_intact(self.out, reads_all):
            return False
        # A marker of version 1 has no checksum of the journal.
        return stage != CALLING or not reads_all or Journal(self.shard_folder(sample)).is_whole

    def require(self, sample: Sample, stage: str, reads_all: bool = True) -> Marker:
        """Of a stage that was found or made whole earlier in this run."""
        if not (self.holds(sample, stage, reads_all) and (marker := self._read(sample, stage))):
            raise LostWorkError(f"{sample.name}: what {stage} gave has changed during the run")
        return marker

    def outdated(self, sample: Sample, redone: Collection[str]) -> list[str]:
        """The stages that are about to be replaced, and all others that would not fit the new results."""
        unfit = (stage for stage in STAGES if stage not in self.settings and not self._still_fits(sample, stage))
        stages = {*redone, *unfit}
        return [stage for stage in STAGES if stage in stages]

    def retire(self, sample: Sample, redone: Collection[str]) -> None:
        """Remove the outdated stages' results."""
        for stage in reversed(self.outdated(sample, redone)):
            self._marker(sample, stage).unlink(missing_ok=True)
            for suffix in STAGES[stage].outputs.split():
                self.result(sample, suffix).unlink(missing_ok=True)
        if not self._marker(sample, CALLING).exists():
            current = {self.shard_folder(sample)} if CALLING in self.settings else set()
            for folder in set(self.folder_of(sample).glob("calls-*")) - current:
                shutil.rmtree(folder)

    def record(
        self,
        sample: Sample,
        stage: str,
        facts: Mapping[str, object] | None = None,
        texts: Mapping[str, str] | None = None,
        staged: Sequence[str] = (),
        kept: Sequence[Path] = (),
    ) -> None:
        """Publish the stage's `texts` and `staged` files, by suffix. `kept` are its files among the checkpoints."""
        self.folder_of(sample).mkdir(parents=True, exist_ok=True)
        suffixes = [*(texts or {}), *staged]
        for suffix, text in (texts or {}).items():
            sample.output(suffix).write_text(text, encoding="utf-8")
        files = sample.publish(suffixes, self.result(sample, "").parent) if suffixes else []
        if len(files) < len(suffixes):
            raise LostWorkError(f"{sample.name}: a file that {stage} gave is gone")
        Marker.of(self.settings_of(sample, stage), [*files, *kept], self.out, facts).write(self._marker(sample, stage))

    def keep_junctions(self, sample: Sample, table: str) -> None:
        self.folder_of(sample).mkdir(parents=True, exist_ok=True)
        self._marker(sample, FIRST_PASS).unlink(missing_ok=True)
        with atomic(self._junctions_path(sample)) as partial:
            partial.write_text(table)
        self.record(sample, FIRST_PASS, kept=[self._junctions_path(sample)])

    def junctions_of(self, sample: Sample) -> str:
        table = self._junctions_path(sample).read_text(errors="replace")
        self.require(sample, FIRST_PASS)
        return table

    def facts_of(self, sample: Sample) -> dict[str, Any]:
        markers = [self.require(sample, stage, reads_all=False) for stage in self.wanted() if stage != CALLING]
        facts = {name: value for marker in markers for name, value in marker.facts.items()}
        if sample.lanes and "novel_junctions" not in facts:  # A marker of version 1.
            facts["novel_junctions"] = novel_junctions(self.result(sample, "pass1.SJ.out.tab").read_text())
        return facts

    def settings_of(self, sample: Sample, stage: str) -> Settings:
        settings = self.common | sample.identity
        for own in lineage(stage):
            if sample.number in self.of_fastq or own not in (FIRST_PASS, ALIGNMENT):
                settings |= self.settings.get(own, {}) | self.of_sample.get(sample.number, {}).get(own, {})
        return settings

    def result(self, sample: Sample, suffix: str) -> Path:
        return self.out / "samples" / sample.name / f"{sample.name}.{suffix}"

    def folder_of(self, sample: Sample) -> Path:
        return self.out / ".mpirna" / "samples" / sample.key

    def _junctions_path(self, sample: Sample) -> Path:
        return self.folder_of(sample) / "pass1.SJ.out.tab"

    def counts_of(self, sample: Sample) -> Path:
        return self.folder_of(sample) / "counts.npz"

    def shard_folder(self, sample: Sample) -> Path:
        """The journal of the shards that are called."""
        return self.folder_of(sample) / f"calls-{digest_of(self.settings_of(sample, CALLING))}"

    def _still_fits(self, sample: Sample, stage: str) -> bool:
        """Of a stage that this run does not want: whether it was made from what this run keeps."""
        basis = self.settings_of(sample, next(own for own in lineage(stage) if own in self.settings))
        marker = self._read(sample, stage)
        return bool(marker and basis.keys().isdisjoint(marker.changes(basis)))

    def _read(self, sample: Sample, stage: str) -> Marker | None:
        return None if self.is_afresh else Marker.read(self._marker(sample, stage))

    def _marker(self, sample: Sample, stage: str) -> Path:
        return self.folder_of(sample) / f"{STAGES[stage].marker}.json"
