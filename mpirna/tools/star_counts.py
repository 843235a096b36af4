"""STAR's own gene counts."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.star_index import StarIndex
from mpirna.tools.counter import AlignerCounter, Counts

_TOTALS = ("n_unmapped", "n_multimapping", "n_nofeature", "n_ambiguous")


class StarGeneCounts(AlignerCounter):
    program = "STAR"
    aligner = "star"
    aligner_arguments = ("--quantMode", "GeneCounts")

    def match_genes(self, index: Path, numbers: Mapping[str, int]) -> None:
        ids = StarIndex(index).gene_ids
        if differing := set(ids).symmetric_difference(numbers):
            raise MpirnaError(
                f"{index}: STAR counts the genes of its index, and {len(differing):,} genes, such as {min(differing)}, "
                "are only there or only in --gtf. Build the index with this GTF file, or use another --counter."
            )
        self._genes = np.array([numbers[gene] for gene in ids])

    def read_counts(self, folder: Path) -> Mapping[str, Counts]:
        table = np.loadtxt(folder / "ReadsPerGene.out.tab", np.int64, None, "\t", usecols=(1, 2, 3))
        return {
            strandedness: Counts(self._genes, column[len(_TOTALS) :], dict(zip(_TOTALS, column, strict=False)))
            for strandedness, column in zip(("unstranded", "forward", "reverse"), np.hsplit(table, 3), strict=True)
        }
