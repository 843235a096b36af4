"""From cells' reads to their molecules, with the results of STARsolo's 1MM_CR and MultiGeneUMI_CR."""

import numpy as np

from mpirna.formats import barcodes
from mpirna.formats.arrays import Ints, Mask, Rows
from mpirna.genomics.molecules import Classes, edges_of

READS = np.dtype([("cell", "<i8"), ("gene", "<i8"), ("umi", "<i8")])
ENTRIES = np.dtype([("gene", "<i4"), ("molecules", "<i4")])
CELLS = np.dtype([("cell", "<i8"), ("entries", "<i8"), ("reads", "<i8")])
MatrixParts = list[tuple[Rows, Rows]]
"""Each part has some CELLS and their ENTRIES."""


def reads_of(cells: Ints, rows: Rows) -> tuple[Rows, Mask]:
    """The READS of those `rows` that have a cell and a gene, and which those are."""
    is_assigned = (cells > 0) & (rows["gene"] >= 0)
    reads = np.column_stack([cells, rows["gene"], rows["umi"]])[is_assigned]
    return reads.view(READS)[:, 0], is_assigned


class Molecules:
    def __init__(self, reads: Rows, corrects: bool) -> None:
        """`reads` has all of each cell. Unless it `corrects` them, every distinct UMI is a molecule."""
        self._distinct = Classes.of(reads["cell"], reads["gene"], reads["umi"])
        self._cells, self.genes, self._umis = (reads[name][self._distinct.members] for name in ("cell", "gene", "umi"))
        self.reads, self._edges = self._distinct.sums(), edges_of(self._cells, self.genes)
        """These and `genes` are of each distinct cell, gene and UMI."""
        self._targets = self._commonest_neighbours() if corrects else np.arange(len(self.reads))
        self._is_counted = self._winners() if corrects else self._umis > 0

    def matrix(self) -> tuple[Rows, Rows]:
        """The CELLS in order, and all their ENTRIES."""
        starts, cell_starts = self._edges[:-1], edges_of(self._cells)[:-1]
        molecules = np.add.reduceat(self._is_counted, starts, dtype=np.int64)
        starts, molecules = starts[molecules > 0], molecules[molecules > 0]
        cells, entries = np.empty(len(cell_starts), CELLS), np.empty(len(starts), ENTRIES)
        cells["cell"], cells["reads"] = self._cells[cell_starts], np.add.reduceat(self.reads, cell_starts)
        cells["entries"] = np.diff(np.searchsorted(starts, cell_starts), append=len(starts))
        entries["gene"], entries["molecules"] = self.genes[starts], molecules
        return cells, entries

    def umis_of_reads(self) -> Ints:
        """Corrected, or zero where the molecule is not counted."""
        return np.where(self._is_counted, self._umis, 0)[self._targets][self._distinct.of_row]

    def _commonest_neighbours(self) -> Ints:
        """Each UMI's reads go to it or to one that differs in one base. Of equals, the last in the alphabet wins."""
        count, (one, other) = len(self.reads), barcodes.neighbours(self._umis, self._edges)
        merits = self.reads * count + np.arange(count)
        best = merits.copy()
        np.maximum.at(best, np.append(one, other), merits[np.append(other, one)])
        return best % max(count, 1)

    def _winners(self) -> Mask:
        """A cell's UMI counts for the gene that alone has most of its reads, if none had more before correction."""
        moved = np.bincount(self._targets, self.reads, len(self.reads)).astype(np.int64)
        rivals = Classes.of(self._cells, self._umis)
        is_top = (moved > 0) & (moved == rivals.maxima(moved))
        is_alone = rivals.sums(is_top)[rivals.of_row] == 1
        winners: Mask = is_top & is_alone & (self.reads == rivals.maxima(self.reads))
        return winners
