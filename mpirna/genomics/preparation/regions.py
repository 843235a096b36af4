"""The regions in which the stock tools mark duplicates and split reads."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome
from mpirna.formats.records import MATE_UNMAPPED, PAIRED, SECONDARY, SUPPLEMENTARY, UNMAPPED, Records
from mpirna.genomics.alignments import extents_of
from mpirna.genomics.cuts import BIN_BITS, bin_count, costs_between, cut_evenly, gap_edges

Tally = NDArray[np.int32]


def empty_tally(genome: Genome) -> Tally:
    """Per bin: records at home there, and the change in the number of records that span it."""
    return np.zeros((2, bin_count(genome) + 1), np.int32)


def add_to_tally(tally: Tally, records: Records, genome: Genome) -> None:
    homes, extents = _homes(records, genome), extents_of(records, genome)
    np.add.at(tally[0], homes >> BIN_BITS, np.int32(1))
    np.add.at(tally[1], np.minimum(homes, extents.start) >> BIN_BITS, np.int32(1))
    np.add.at(tally[1], (np.maximum(homes, extents.end) >> BIN_BITS) + 1, np.int32(-1))


@dataclass(frozen=True)
class Regions:
    edges: Ints
    costs: list[float]

    @classmethod
    def plan(cls, tally: Tally, region_records: int, stretch: float) -> Self:
        costs = tally[0].astype(np.float64)
        edges = cut_evenly(costs, gap_edges(np.cumsum(tally[1]) > 0, 1), region_records, stretch, 1)
        return cls(edges << BIN_BITS, costs_between(costs, edges))

    def route(self, records: Records, genome: Genome, with_ghosts: bool) -> tuple[Records, Ints]:
        """Each record with its region.

        A lone read is a duplicate if any pair ends where it does. So a mate whose 5' end lies in another
        region goes there too, as a *ghost* with a negative ordinal.
        """
        regions = self._at(_homes(records, genome))
        if not with_ghosts:
            return records, regions
        ends_in = self._at(extents_of(records, genome).five_prime)
        flags = records.heads()["flag"] & (PAIRED | UNMAPPED | MATE_UNMAPPED | SECONDARY | SUPPLEMENTARY)
        haunting = (flags == PAIRED) & (ends_in != regions)
        ghosts = records.take(haunting)
        ghosts.ordinals[:] = ~ghosts.ordinals
        return Records.join([records, ghosts]), np.concatenate([regions, ends_in[haunting]])

    def _at(self, sites: Ints) -> Ints:
        return np.searchsorted(self.edges, sites, side="right") - 1


def _homes(records: Records, genome: Genome) -> Ints:
    """Primary mates are both at home at the lower of their 5' ends, and other records at their position."""
    extents = extents_of(records, genome)
    primary = records.heads()["flag"] & (UNMAPPED | SECONDARY | SUPPLEMENTARY) == 0
    is_first = np.diff(records.templates, prepend=-1) != 0
    lowest = np.minimum.reduceat(np.where(primary, extents.five_prime, genome.size), np.flatnonzero(is_first))
    return np.where(primary, lowest[np.cumsum(is_first) - 1], extents.start)
