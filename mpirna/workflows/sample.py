"""A sample's reads, and the folder where its results wait until they are all there."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mpirna.formats.bam import ReadGroup
from mpirna.formats.fastq import Lane
from mpirna.formats.sample_sheet import SampleEntry

OUTPUT_SUFFIXES = (
    *("pass1.SJ.out.tab", "SJ.out.tab", "Log.final.out", "duplicates.txt", "recal.table"),
    *("bam", "bam.bai", "bam.csi", "vcf.gz", "vcf.gz.tbi", "vcf.gz.csi"),
)


@dataclass(frozen=True)
class Sample:
    name: str
    lanes: list[Lane]
    groups: list[ReadGroup]
    staging: Path
    """What its results' paths start with. It is in the output folder, so every node can write there."""

    @classmethod
    def inspect(cls, entry: SampleEntry, first_group: int, quality_offset: int | None, staging: Path) -> Self:
        """Its lanes are the run's read groups from `first_group` on."""
        lanes = [Lane.inspect(lane.files, n, quality_offset) for n, lane in enumerate(entry.lanes, first_group)]
        return cls(entry.name, lanes, read_groups(entry), staging / str(first_group))

    def output(self, suffix: str) -> Path:
        return Path(f"{self.staging}.{suffix}")

    def publish(self, folder: Path) -> None:
        """Move the results to their names in `folder`, in place of all those of an earlier run."""
        folder.mkdir(parents=True, exist_ok=True)
        for suffix in reversed(OUTPUT_SUFFIXES):
            (folder / f"{self.name}.{suffix}").unlink(missing_ok=True)
        for suffix in OUTPUT_SUFFIXES:
            if self.output(suffix).exists():
                shutil.move(self.output(suffix), folder / f"{self.name}.{suffix}")


def read_groups(entry: SampleEntry) -> list[ReadGroup]:
    groups = []
    for number, lane in enumerate(entry.lanes, 1):
        unit = _plain(entry.name) + f".{number}" * (len(entry.lanes) > 1)
        platform = _plain(lane.platform).upper() or ReadGroup.platform
        groups.append(ReadGroup(unit, entry.name, _plain(lane.library or entry.name), unit, platform))
    return groups


def _plain(text: str) -> str:
    """GATK matches read groups by these fields, and its tables cannot hold spaces or other alphabets."""
    return re.sub(r"[^\w.+-]", "_", text, flags=re.ASCII)
