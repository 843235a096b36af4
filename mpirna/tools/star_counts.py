"""STAR's own gene counts."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mpirna.formats.star.index import StarIndex
from mpirna.tools.counter import AlignerCounter, Counts

_TOTALS = ("n_unmapped", "n_multimapping", "n_nofeature", "n_ambiguous")
"""The first rows of ReadsPerGene.out.tab. The genes follow them."""
_STRANDEDNESS_COLUMNS = ("unstranded", "forward", "reverse")


class StarGeneCounts(AlignerCounter):
    """The counts that STAR keeps with --quantMode GeneCounts."""

    program = "STAR"
    aligner = "star"
    is_quick = True
    aligner_arguments = ("--quantMode", "GeneCounts")

    def match_genes(self, index: Path, numbers: Mapping[str, int]) -> None:
        ids = StarIndex(index).checked_gene_ids(
            numbers, "Build the index with this GTF file, or use another --counter."
        )
        self._genes = np.array([numbers[gene] for gene in ids])

    def read_counts(self, folder: Path) -> Mapping[str, Counts]:
        table = np.loadtxt(folder / "ReadsPerGene.out.tab", np.int64, comments=None, delimiter="\t", usecols=(1, 2, 3))
        columns = np.hsplit(table, len(_STRANDEDNESS_COLUMNS))
        counts: dict[str, Counts] = {}
        for strandedness, column in zip(_STRANDEDNESS_COLUMNS, columns, strict=True):
            totals = dict(zip(_TOTALS, column, strict=False))
            counts[strandedness] = Counts(self._genes, column[len(_TOTALS) :], totals)
        return counts
