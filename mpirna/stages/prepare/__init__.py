"""From alignments to reads that can be called: marking duplicates, splitting at introns, and recalibrating."""

from mpirna.stages.prepare.preparation import MarkDuplicates, Recalibrate, SplitReads

__all__ = ["MarkDuplicates", "Recalibrate", "SplitReads"]
