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

BinCounts = NDArray[np.int32]


def empty_tally(genome: Genome) -> BinCounts:
    """Return two rows of zeros, with a column for each bin.

    The first row counts the records whose home is in the bin. A record's *home* is the site that decides its region.
    The second row has the change, from the bin before, in the number of records that span the bin.
    """
    return np.zeros((2, bin_count(genome) + 1), np.int32)


def add_to_tally(tally: BinCounts, records: Records, genome: Genome) -> None:
    """Add a batch of records to the tally. A record spans both its alignment and its home."""
    homes = _homes(records, genome)
    extents = extents_of(records, genome)
    np.add.at(tally[0], homes >> BIN_BITS, np.int32(1))
    np.add.at(tally[1], np.minimum(homes, extents.start) >> BIN_BITS, np.int32(1))
    np.add.at(tally[1], (np.maximum(homes, extents.end) >> BIN_BITS) + 1, np.int32(-1))


@dataclass(frozen=True)
class Regions:
    """Stretches of the genome that hold similar numbers of records."""

    edges: Ints
    """The first site of each region, and the end of the last."""
    costs: list[float]

    @classmethod
    def plan(cls, tally: BinCounts, region_records: int, stretch: float) -> Self:
        """Cut the genome into regions of about `region_records`, where possible at bins that no record spans."""
        costs = tally[0].astype(np.float64)
        gaps = gap_edges(np.cumsum(tally[1]) > 0, margin=1)
        edges = cut_evenly(costs, gaps, region_records, stretch, min_bins=1)
        return cls(edges << BIN_BITS, costs_between(costs, edges))

    def route(self, records: Records, genome: Genome, with_ghosts: bool) -> tuple[Records, Ints]:
        """Return the records, and the number of each one's region.

        A lone read is a duplicate if any pair ends where it does. So a mate whose 5' end lies in another
        region goes there too, as a *ghost* with a negative ordinal.
        """
        regions = self._regions_at(_homes(records, genome))
        if not with_ghosts:
            return records, regions
        five_prime_regions = self._regions_at(extents_of(records, genome).five_prime)
        flags = records.heads()["flag"] & (PAIRED | UNMAPPED | MATE_UNMAPPED | SECONDARY | SUPPLEMENTARY)
        needs_ghost = (flags == PAIRED) & (five_prime_regions != regions)
        ghosts = records.take(needs_ghost)
        ghosts.ordinals[:] = ~ghosts.ordinals
        return Records.join([records, ghosts]), np.concatenate([regions, five_prime_regions[needs_ghost]])

    def _regions_at(self, sites: Ints) -> Ints:
        return np.searchsorted(self.edges, sites, side="right") - 1


def _homes(records: Records, genome: Genome) -> Ints:
    """Return each record's home. For primary mates it is the lower of their 5' ends, and for others their position."""
    extents = extents_of(records, genome)
    is_primary = records.heads()["flag"] & (UNMAPPED | SECONDARY | SUPPLEMENTARY) == 0
    starts_template = np.diff(records.templates, prepend=-1) != 0
    lowest_five_primes = np.minimum.reduceat(
        np.where(is_primary, extents.five_prime, genome.size), np.flatnonzero(starts_template)
    )
    template_indices = np.cumsum(starts_template) - 1
    return np.where(is_primary, lowest_five_primes[template_indices], extents.start)
