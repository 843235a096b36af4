"""Sorted and indexed BAM files."""

from mpirna.stages.bam.kept import KeptBams
from mpirna.stages.bam.of_sample import WriteBam, WriteRecalibrated

__all__ = ["KeptBams", "WriteBam", "WriteRecalibrated"]
