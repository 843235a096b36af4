"""What `call` has finished of each sample, and with which settings.

A finished stage has a marker in OUT/.mpirna/samples/KEY. The marker is written after the stage's files have their
names, and removed before any of them is.
"""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from mpirna.formats.markers import Marker, Settings, digest_of
from mpirna.genomics.junctions import ANNOTATED
from mpirna.workflows.sample import Sample
from mpirna.workflows.stages import (
    ALIGNMENT,
    CALLING,
    DUPLICATES,
    FILTERING,
    FIRST_PASS,
    MERGED_OUTPUTS,
    STAGES,
    lineage,
)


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

    def wanted(self) -> list[str]:
        """The stages of a new sample, in order."""
        return [stage for stage in STAGES if stage in self.settings and stage != FIRST_PASS]

    def remaining(self, sample: Sample) -> Remaining:
        markers = {stage: Marker.read(self._marker(sample, stage)) for stage in self.wanted()}
        stages = [stage for stage in markers if not self.holds(sample, stage)]
        has_bam = (marker := markers[DUPLICATES]) and marker.is_intact(self.out)
        if not has_bam and ALIGNMENT not in stages:
            stages.insert(0, ALIGNMENT)
        if ALIGNMENT in stages and DUPLICATES not in stages:
            stages.insert(1, DUPLICATES)
        if FILTERING not in stages and CALLING in stages:
            stages.remove(CALLING)
        changes = (
            name
            for stage, marker in markers.items()
            for name in (marker.changes(self.settings_of(sample, stage)) if marker else [])
        )
        return Remaining(stages, list(dict.fromkeys(changes)), not any(markers.values()))

    def holds(self, sample: Sample, stage: str) -> bool:
        marker = Marker.read(self._marker(sample, stage))
        return bool(marker and not marker.changes(self.settings_of(sample, stage)) and marker.is_intact(self.out))

    def retire(self, sample: Sample, redone: list[str]) -> None:
        """Remove the results that are about to be replaced, and all others that would not fit the new ones."""
        for name in MERGED_OUTPUTS:
            (self.out / name).unlink(missing_ok=True)
        for stage in reversed(STAGES):
            if stage in redone or (stage not in self.settings and not self._still_fits(sample, stage)):
                self._marker(sample, stage).unlink(missing_ok=True)
                for suffix in STAGES[stage].outputs.split():
                    self.result(sample, suffix).unlink(missing_ok=True)
        if not self._marker(sample, CALLING).exists():
            current = {self.shard_folder(sample)} if CALLING in self.settings else set()
            for folder in set(self.folder_of(sample).glob("calls-*")) - current:
                shutil.rmtree(folder)

    def record(self, sample: Sample, stage: str, facts: Mapping[str, object] | None = None, *kept: Path) -> None:
        """Publish the stage's results. `kept` are more files of it, which stay among the checkpoints."""
        self.folder_of(sample).mkdir(parents=True, exist_ok=True)
        if stage == ALIGNMENT and sample.lanes:
            shutil.copyfile(self.junctions_of(sample), sample.output("pass1.SJ.out.tab"))
        suffixes = STAGES[stage].outputs.split()
        files = sample.publish(suffixes, self.result(sample, "").parent) if suffixes else []
        Marker.of(self.settings_of(sample, stage), [*files, *kept], self.out, facts).write(self._marker(sample, stage))

    def keep_junctions(self, sample: Sample) -> None:
        self.folder_of(sample).mkdir(parents=True, exist_ok=True)
        self._marker(sample, FIRST_PASS).unlink(missing_ok=True)
        table = sample.output("pass1.SJ.out.tab").replace(self.junctions_of(sample))
        # In the second pass's table, all that the first pass found count as annotated.
        novel = sum(line.split()[ANNOTATED] == b"0" for line in table.read_bytes().splitlines())
        self.record(sample, FIRST_PASS, {"novel_junctions": novel}, table)

    def facts_of(self, sample: Sample) -> dict[str, Any]:
        stages = [FIRST_PASS] * (sample.number in self.of_fastq) + self.wanted()
        markers = (Marker.read(self._marker(sample, stage)) for stage in stages)
        return {name: value for marker in markers if marker for name, value in marker.facts.items()}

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

    def junctions_of(self, sample: Sample) -> Path:
        return self.folder_of(sample) / "pass1.SJ.out.tab"

    def counts_of(self, sample: Sample) -> Path:
        return self.folder_of(sample) / "counts.npz"

    def shard_folder(self, sample: Sample) -> Path:
        """The journal of the shards that are called."""
        return self.folder_of(sample) / f"calls-{digest_of(self.settings_of(sample, CALLING))}"

    def _still_fits(self, sample: Sample, stage: str) -> bool:
        """Of a stage that this run does not want: whether it was made from what this run keeps."""
        basis = self.settings_of(sample, next(own for own in lineage(stage) if own in self.settings))
        marker = Marker.read(self._marker(sample, stage))
        return bool(marker and basis.keys().isdisjoint(marker.changes(basis)))

    def _marker(self, sample: Sample, stage: str) -> Path:
        return self.folder_of(sample) / f"{STAGES[stage].marker}.json"
