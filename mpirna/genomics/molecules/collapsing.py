"""From cells' reads to their molecules, with the results of STARsolo's 1MM_CR and MultiGeneUMI_CR."""

from typing import NamedTuple

import numpy as np

from mpirna.formats import barcodes
from mpirna.formats.arrays import Ints, Mask, Rows
from mpirna.genomics.molecules import RowClasses, edges_of

READS = np.dtype([("cell", "<i8"), ("gene", "<i8"), ("umi", "<i8")])
ENTRIES = np.dtype([("gene", "<i4"), ("molecules", "<i4")])
CELLS = np.dtype([("cell", "<i8"), ("entries", "<i8"), ("reads", "<i8")])


class MatrixPart(NamedTuple):
    """Some cells of a matrix, as rows of CELLS in order, with all their ENTRIES."""

    cells: Rows
    entries: Rows


MatrixParts = list[MatrixPart]


def reads_of(cells: Ints, rows: Rows) -> tuple[Rows, Mask]:
    """Return the READS of those `rows` that have a cell and a gene, and a mask of those rows."""
    is_assigned = (cells > 0) & (rows["gene"] >= 0)
    reads = np.column_stack([cells, rows["gene"], rows["umi"]])[is_assigned]
    return reads.view(READS)[:, 0], is_assigned


class Molecules:
    """The molecules of some cells. Its arrays, `genes` and `reads` too, go by distinct cell, gene and UMI."""

    def __init__(self, reads: Rows, corrects: bool) -> None:
        """Collapse `reads`, which must include all those of each cell.

        Unless it `corrects` the UMIs, every distinct UMI is a molecule.
        """
        self._distinct = RowClasses.of(reads["cell"], reads["gene"], reads["umi"])
        self._cells = reads["cell"][self._distinct.members]
        self.genes = reads["gene"][self._distinct.members]
        self._umis = reads["umi"][self._distinct.members]
        self.reads = self._distinct.sums()
        self._edges = edges_of(self._cells, self.genes)
        self._targets = self._commonest_neighbours() if corrects else np.arange(len(self.reads))
        self._is_counted = self._winners() if corrects else self._umis > 0

    def matrix(self) -> MatrixPart:
        """Return these cells' part of the matrix."""
        entry_starts = self._edges[:-1]
        cell_starts = edges_of(self._cells)[:-1]
        molecules = np.add.reduceat(self._is_counted, entry_starts, dtype=np.int64)
        has_molecules = molecules > 0
        entry_starts = entry_starts[has_molecules]
        molecules = molecules[has_molecules]

        cells = np.empty(len(cell_starts), CELLS)
        cells["cell"] = self._cells[cell_starts]
        cells["reads"] = np.add.reduceat(self.reads, cell_starts)
        cells["entries"] = np.diff(np.searchsorted(entry_starts, cell_starts), append=len(entry_starts))

        entries = np.empty(len(entry_starts), ENTRIES)
        entries["gene"] = self.genes[entry_starts]
        entries["molecules"] = molecules
        return MatrixPart(cells, entries)

    def umis_of_reads(self) -> Ints:
        """Return each read's corrected UMI, or zero if its molecule is not counted."""
        return np.where(self._is_counted, self._umis, 0)[self._targets][self._distinct.of_row]

    def _commonest_neighbours(self) -> Ints:
        """Return the index of the UMI that gets each UMI's reads: itself, or one that differs in one base.

        The one with the most reads wins, and among equals the last in the alphabet.
        """
        count = len(self.reads)
        one, other = barcodes.neighbours(self._umis, self._edges)
        # A score holds the UMI's index as its remainder.
        scores = self.reads * count + np.arange(count)
        best = scores.copy()
        np.maximum.at(best, np.append(one, other), scores[np.append(other, one)])
        return best % max(count, 1)

    def _winners(self) -> Mask:
        """Tell which UMIs count as molecules.

        A cell's UMI counts for the gene that alone has most of its reads, if no gene had more before correction.
        """
        corrected_reads = np.bincount(self._targets, self.reads, len(self.reads)).astype(np.int64)
        rivals = RowClasses.of(self._cells, self._umis)
        is_top = (corrected_reads > 0) & (corrected_reads == rivals.maxima(corrected_reads))
        is_alone = rivals.sums(is_top)[rivals.of_row] == 1
        was_top = self.reads == rivals.maxima(self.reads)
        winners: Mask = is_top & is_alone & was_top
        return winners
