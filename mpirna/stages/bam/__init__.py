"""Sorted and indexed BAM files."""

from mpirna.stages.bam.kept import KeepBam
from mpirna.stages.bam.of_sample import WriteBam, WriteRecalibrated

__all__ = ["KeepBam", "WriteBam", "WriteRecalibrated"]
