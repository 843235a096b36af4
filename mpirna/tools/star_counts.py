"""STAR's own gene counts."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mpirna.formats.star.index import StarIndex
from mpirna.tools.counter import AlignerCounter, Counts

_TOTALS = ("n_unmapped", "n_multimapping", "n_nofeature", "n_ambiguous")


class StarGeneCounts(AlignerCounter):
    program = "STAR"
    aligner = "star"
    is_quick = True
    aligner_arguments = ("--quantMode", "GeneCounts")

    def match_genes(self, index: Path, numbers: Mapping[str, int]) -> None:
        ids = StarIndex(index).same_genes(numbers, "Build the index with this GTF file, or use another --counter.")
        self._genes = np.array([numbers[gene] for gene in ids])

    def read_counts(self, folder: Path) -> Mapping[str, Counts]:
        table = np.loadtxt(folder / "ReadsPerGene.out.tab", np.int64, None, "\t", usecols=(1, 2, 3))
        return {
            strandedness: Counts(self._genes, column[len(_TOTALS) :], dict(zip(_TOTALS, column, strict=False)))
            for strandedness, column in zip(("unstranded", "forward", "reverse"), np.hsplit(table, 3), strict=True)
        }
