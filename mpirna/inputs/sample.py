"""A sample's input."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from mpirna.formats.bam import ReadGroup
from mpirna.formats.bam.alignment_file import AlignmentFile, inspect_files
from mpirna.formats.bam.cram_spans import cram_spans
from mpirna.formats.bam.spans import bam_spans
from mpirna.formats.fastq import Lane
from mpirna.formats.fastq.lanes import inspect_lanes
from mpirna.formats.samples.names import key_of
from mpirna.formats.samples.sheet import SampleEntry

DROPS_MATE_NUMBERS = "the mate numbers before UMIs"
"""The setting of alignments whose names were rid of those."""


@dataclass(frozen=True)
class Umis:
    """Where a bulk sample's alignments have them."""

    tag: str | None = None
    """Without one, they end the reads' names."""
    has_two_halves: bool = False
    """Whether two fields that are joined by _ make one UMI."""


@dataclass(frozen=True)
class AlignedLane:
    file: AlignmentFile
    groups: list[ReadGroup]
    """Ours for each of the file's, or one if it has none."""
    spans: list[range]
    """The stretches of bytes that ranks read apart."""

    @classmethod
    def of(cls, file: AlignmentFile, groups: list[ReadGroup], span_bytes: int) -> Self:
        spans = (cram_spans if file.is_cram else bam_spans)(file, span_bytes)
        return cls(file, groups, [] if file.is_empty else spans)


@dataclass(frozen=True)
class Sample:
    name: str
    number: int
    """Its place in the sheet."""
    identity: dict[str, object]
    """What its results depend on, beside the options."""
    groups: list[ReadGroup]
    input_bytes: int
    lanes: list[Lane] = field(default_factory=list)
    aligned: list[AlignedLane] = field(default_factory=list)
    gvcf: Path | None = None
    """It has `lanes` of FASTQ, `aligned` ones or this."""
    umis: Umis | None = None

    @classmethod
    def inspect(cls, entry: SampleEntry, number: int, first_group: int, offset: int | None, span_bytes: int) -> Self:
        """FASTQ lanes are the run's read groups from `first_group` on. `offset` is that of the qualities."""
        if entry.gvcf:
            return cls(entry.name, number, {"its files": entry.identities()}, [], entry.input_bytes, gvcf=entry.gvcf)
        files = inspect_files([lane.files[0] for lane in entry.lanes if lane.is_aligned], offset)
        groups = read_groups(entry, files)
        all_groups = [group for own in groups for group in own]
        identity: dict[str, object] = {
            "its files": entry.identities(),
            "its read groups": [group.header_line() for group in all_groups],
            "--quality-offset": offset,
        }
        sample = cls(entry.name, number, identity, all_groups, entry.input_bytes)
        if entry.is_aligned:
            return replace(
                sample, aligned=[AlignedLane.of(*pair, span_bytes) for pair in zip(files, groups, strict=True)]
            )
        if facts := entry.known_facts:
            is_paired, lanes = facts["layout"] == "paired", enumerate(entry.lanes, first_group)
            return replace(
                sample,
                lanes=[
                    Lane(own.files, n, facts["quality_offset"], False, is_paired and len(own.files) == 1)
                    for n, own in lanes
                ],
            )
        return replace(sample, lanes=inspect_lanes([lane.files for lane in entry.lanes], first_group, offset))

    @property
    def key(self) -> str:
        return key_of(self.name)

    @property
    def _telling_lanes(self) -> list[Lane | AlignmentFile]:
        """Empty ones have a say only if all are empty."""
        lanes: list[Lane | AlignmentFile] = [*self.lanes, *(lane.file for lane in self.aligned)]
        return [lane for lane in lanes if not lane.is_empty] or lanes

    @property
    def first_file(self) -> Path:
        first = self._telling_lanes[0]
        return first.files[0] if isinstance(first, Lane) else first.path

    @property
    def is_paired(self) -> bool:
        return any(lane.is_paired for lane in self._telling_lanes)

    @property
    def is_empty(self) -> bool:
        return not self.gvcf and self._telling_lanes[0].is_empty

    @property
    def quality_offset(self) -> int:
        """64 if any lane is converted."""
        return max((lane.quality_offset for lane in self._telling_lanes), default=33)

    def from_own_bam(self, bam: Path, span_bytes: int) -> Self:
        return replace(
            self, lanes=[], aligned=[AlignedLane.of(AlignmentFile.inspect(bam, 33), self.groups, span_bytes)]
        )


def read_groups(entry: SampleEntry, files: Iterable[AlignmentFile] = ()) -> list[list[ReadGroup]]:
    """For each lane. Those that its file has keep their fields, except where the sheet gives one."""
    own_lines = [file.groups for file in files] or [[] for _ in entry.lanes]
    libraries, units, ids = dict[str, str](), dict[str, str](), set[str]()
    groups: list[list[ReadGroup]] = []
    for number, (lane, lines) in enumerate(zip(entry.lanes, own_lines, strict=True), 1):
        groups.append([])
        for line in lines or [{"ID": _plain(f"{entry.name}.{number}" if len(entry.lanes) > 1 else entry.name)}]:
            ids.add(name := _unused(re.sub(r"[^!-~]", "_", line["ID"]), ids))
            library, unit = lane.library or line.get("LB") or entry.name, line.get("PU") or name
            libraries.setdefault(library, _unused(_plain(library), libraries.values()))
            units.setdefault(unit, _unused(_plain(unit), units.values()))
            platform = _plain(lane.platform or line.get("PL", "")).upper() or ReadGroup.platform
            groups[-1].append(ReadGroup(name, entry.name, libraries[library], units[unit], platform))
    return groups


def _plain(text: str) -> str:
    """GATK matches read groups by these fields, and its tables cannot hold spaces or other alphabets."""
    return re.sub(r"[^\w.+-]", "_", text, flags=re.ASCII)


def _unused(name: str, used: Iterable[str]) -> str:
    taken = set(used)
    return next(new for n in range(1, len(taken) + 2) if (new := f"{name}-{n}" if n > 1 else name) not in taken)
