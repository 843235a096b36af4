"""A sample's reads, and the folder where its results wait until they are all there."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mpirna.formats.bam import ReadGroup
from mpirna.formats.fastq import Lane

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
    """In the output folder, so every node can write to it."""

    @classmethod
    def from_files(cls, name: str, files: Sequence[Path], quality_offset: int | None, staging: Path) -> Self:
        # GATK matches read groups by these fields, and its tables cannot hold spaces or other alphabets.
        plain = re.sub(r"[^\w.+-]", "_", name, flags=re.ASCII)
        return cls(name, [Lane.inspect(files, 0, quality_offset)], [ReadGroup(plain, name, plain, plain)], staging)

    def output(self, suffix: str) -> Path:
        return self.staging / f"result.{suffix}"

    def publish(self, folder: Path) -> None:
        """Move the results to their names in `folder`, in place of all those of an earlier run."""
        folder.mkdir(parents=True, exist_ok=True)
        for suffix in reversed(OUTPUT_SUFFIXES):
            (folder / f"{self.name}.{suffix}").unlink(missing_ok=True)
        for suffix in OUTPUT_SUFFIXES:
            if self.output(suffix).exists():
                shutil.move(self.output(suffix), folder / f"{self.name}.{suffix}")
