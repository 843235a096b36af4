"""The uses of allele counts: which copy is expressed, which samples are one individual, and which cell has what."""

from mpirna.stages.alleles.cells import CountCellAlleles, CountPlateAlleles
from mpirna.stages.alleles.expression import AlleleExpression
from mpirna.stages.alleles.identity import CompareSamples

__all__ = ["AlleleExpression", "CompareSamples", "CountCellAlleles", "CountPlateAlleles"]
