"""From cells' reads to their molecules, with the results of STARsolo's 1MM_CR and MultiGeneUMI_CR.

It takes two steps, so that a barcode's reads need not all be in memory:

1. UMIs are corrected. That needs all reads of a cell and gene together.
2. A UMI that has several genes is given to one of them, or to none. That needs all tallies of a cell and UMI together.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from mpirna.formats import barcodes
from mpirna.formats.arrays import Ints, Mask, Rows, summed
from mpirna.genomics.droplets.cell_reads import EXON_TALLY, EXONIC, FITS, INTRONIC, NO_GENE, SEVERAL_GENES, CellReads
from mpirna.genomics.droplets.multimappers import molecules_of_several_genes
from mpirna.genomics.droplets.velocity import Velocity
from mpirna.genomics.molecules import RowClasses, edges_of, indices_among

CELL, GENE, MOLECULES, INTRONIC_MOLECULES, READS = range(5)
"""The columns of `CellCounts.genes`."""


def keys_of(rows: Rows) -> list[Ints]:
    return [rows["cell"], rows["gene"], rows["umi"]]


class UmiCorrection:
    """The first step, for reads that have a gene."""

    def __init__(self, reads: Rows, corrects: bool = True) -> None:
        """Unless it `corrects` the UMIs, it only counts the reads of each."""
        self._distinct = RowClasses.of_numbers(*keys_of(reads))
        self.tallies = reads.take(self._distinct.members)
        """A tally is exonic if any of its reads is."""
        before = self._distinct.sums()
        self._targets = self._commonest_neighbours(before) if corrects else np.arange(len(before))
        self.tallies["size"] = 0
        self.tallies["before"] = before
        self.tallies["after"] = np.bincount(self._targets, before, len(before))
        self.tallies["kind"] = INTRONIC
        self.tallies["kind"][self._targets[self._distinct.of_row[reads["kind"] == EXONIC]]] = EXONIC

    @property
    def new_umis(self) -> Ints:
        """The UMI that each tally's reads get."""
        umis: Ints = self.tallies["umi"][self._targets]
        return umis

    @property
    def umis_of_reads(self) -> Ints:
        return self.new_umis[self._distinct.of_row]

    def _commonest_neighbours(self, reads: Ints) -> Ints:
        """Return the index of the UMI that gets each UMI's reads: itself, or one that differs in one base.

        The one with the most reads wins, and among equals the last in the alphabet.
        """
        count = len(reads)
        edges = edges_of(self.tallies["cell"], self.tallies["gene"])
        one, other = barcodes.neighbours(np.ascontiguousarray(self.tallies["umi"]), edges)
        # A score holds the UMI's index as its remainder.
        scores = reads * count + np.arange(count)
        best = scores.copy()
        np.maximum.at(best, np.append(one, other), scores[np.append(other, one)])
        return best % max(count, 1)


def winners(tallies: Rows) -> Mask:
    """Do the second step, and tell which tallies count as molecules.

    A cell's UMI counts for the gene that alone has most of its reads, if no gene had more before correction.
    """
    before = tallies["before"].astype(np.int64)
    after = tallies["after"].astype(np.int64)
    rivals = RowClasses.of_numbers(tallies["cell"], tallies["umi"])
    is_top = (after > 0) & (after == rivals.maxima(after))
    is_alone = rivals.sums(is_top)[rivals.of_row] == 1
    was_top = before == rivals.maxima(before)
    counted: Mask = is_top & is_alone & was_top
    return counted


def losers(tallies: Rows) -> Rows:
    """Return the tallies that have reads, but do not count."""
    return tallies.compress(~winners(tallies) & (tallies["after"] > 0))


class UmiChanges:
    """What both steps do to the UMIs of reads. Only those that change are kept."""

    def __init__(self) -> None:
        self._moved: list[CellReads] = []
        self._new_umis = [np.empty(0, np.int64)]
        self._losers: list[CellReads] = []

    def correct(self, reads: CellReads) -> CellReads:
        """Do the first step, and return the tallies."""
        correction = UmiCorrection(reads.rows)
        is_moved = correction.new_umis != correction.tallies["umi"]
        self._moved.append(CellReads(correction.tallies.compress(is_moved)))
        self._new_umis.append(correction.new_umis[is_moved])
        return CellReads(correction.tallies)

    def judge(self, tallies: CellReads) -> None:
        """Do the second step."""
        self._losers.append(CellReads(losers(tallies.rows)))

    def umis_of(self, reads: Rows) -> Ints:
        """Return each read's corrected UMI, or zero if its molecule is not counted."""
        cells, genes, umis = keys_of(reads)
        moves = indices_among(keys_of(CellReads.join(self._moved).rows), [cells, genes, umis])
        umis = umis.copy()
        umis[moves >= 0] = np.concatenate(self._new_umis)[moves[moves >= 0]]
        has_lost = indices_among(keys_of(CellReads.join(self._losers).rows), [cells, genes, umis]) >= 0
        return np.where(has_lost, 0, umis)


def with_corrected_umis(reads: CellReads, corrects: bool) -> CellReads:
    """Do the first step for rows of all kinds. Reads that count for one gene become tallies."""
    tallies = CellReads(UmiCorrection(reads.of_one_gene, corrects).tallies)
    if (reads.rows["kind"] <= INTRONIC).all():
        return tallies
    # STARsolo's velocity goes by the UMIs that counting in exons alone would give. Other reads keep their own.
    fits = reads.of_kind(FITS)
    in_exons = fits.rows["gene"] != NO_GENE
    correction = UmiCorrection(fits.rows.compress(in_exons))
    fits.rows["umi"][in_exons] = correction.umis_of_reads
    correction.tallies["kind"] = EXON_TALLY
    return CellReads.join(
        [tallies, CellReads(correction.tallies), fits.take(fits.rows["size"] > 0), reads.of_kind(SEVERAL_GENES)]
    )


@dataclass(frozen=True)
class CellCounts:
    """What some cells have, or a part of that."""

    genes: Ints
    """A sorted row for each cell and gene that has reads."""
    velocity: Ints
    """Sorted rows of a cell, a gene, and its spliced, unspliced and ambiguous molecules."""
    unshared: CellReads
    """The molecules that fit several genes."""

    @classmethod
    def of(cls, corrected: CellReads, corrects: bool, velocity: Velocity | None) -> Self:
        """Do the second step for what the first gave. Unless it `corrects`, every distinct UMI is a molecule."""
        tallies = corrected.of_one_gene
        is_counted = winners(tallies) if corrects else tallies["umi"] > 0
        is_intronic = is_counted & (tallies["kind"] == INTRONIC)
        columns = [tallies["cell"], tallies["gene"], is_counted, is_intronic, tallies["before"]]
        genes = summed(np.column_stack(columns), key_columns=2)

        forms = np.empty((0, 5), np.int64)
        if velocity:
            fits = corrected.of_kind(FITS)
            outvoted = losers(corrected.of_kind(EXON_TALLY).rows)
            forms = velocity.counts_of(fits.take(indices_among(keys_of(outvoted), keys_of(fits.rows)) < 0))
        return cls(genes, forms, molecules_of_several_genes(corrected.of_kind(SEVERAL_GENES), tallies))

    @classmethod
    def join(cls, parts: Iterable["CellCounts"]) -> "CellCounts":
        """Add up one or more parts."""
        remaining = iter(parts)
        total = next(remaining)
        for part in remaining:
            total = cls(
                summed(np.concatenate([total.genes, part.genes]), key_columns=2),
                summed(np.concatenate([total.velocity, part.velocity]), key_columns=2),
                CellReads.join([total.unshared, part.unshared]),
            )
        return total
