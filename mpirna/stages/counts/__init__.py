"""Counting reads in genes and exons."""

from mpirna.stages.counts.fragments import EXONS, GENES, CountFragments
from mpirna.stages.counts.genes import CountGenes

__all__ = ["EXONS", "GENES", "CountFragments", "CountGenes"]
