"""Counting reads in genes and exons, and Picard's metrics of them."""

from mpirna.stages.counts.genes import CountFragments, CountGenes
from mpirna.stages.counts.rna_metrics import RnaMetrics

__all__ = ["CountFragments", "CountGenes", "RnaMetrics"]
