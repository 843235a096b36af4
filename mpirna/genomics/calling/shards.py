"""The shards in which HaplotypeCaller runs: planned from the data alone, never from the ranks."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mpirna.formats.arrays import Ints, Mask
from mpirna.formats.genome import Genome
from mpirna.formats.records import Records
from mpirna.genomics import intervals
from mpirna.genomics.alignments import extents_of
from mpirna.genomics.calling.selection import ASSEMBLY_PADDING, LONGEST_ASSEMBLY_REGION, READS_PER_START
from mpirna.genomics.cuts import BIN_BITS, costs_between, cut_evenly, gap_edges

HALO = 2000
"""How far past a cut among reads a shard looks, since assembly regions shift near an interval's edge."""
GAP_MARGIN_BINS = 2
STRETCH = 1.5
COST_UNITS_PER_SHARD = 3
"""A shard costs this many times `shard_cost`. Checkpoints record that limit, and changing it would void them."""
COST_OF_A_COVERED_BIN = 4
"""In reads. HaplotypeCaller spends time on every covered position, however shallow."""


class Requested:
    """The sites at which the user wants calls."""

    def __init__(self, sites: Ints, has_thousands: bool = False) -> None:
        """The sites may be from a BED file that `has_thousands` set apart."""
        self.sites = sites
        self.has_thousands = has_thousands
        reach = LONGEST_ASSEMBLY_REGION + ASSEMBLY_PADDING
        self._nearby = intervals.merged(sites[:, 0] - reach, sites[:, 1] + reach)

    def can_use(self, pieces: Records, genome: Genome) -> Mask:
        extents = extents_of(pieces, genome)
        return intervals.overlapping(extents.start, extents.end, self._nearby)

    def only_nearby(self, per_bin: NDArray[np.uint32]) -> NDArray[np.uint32]:
        starts = np.flatnonzero(per_bin) << BIN_BITS
        kept = per_bin.copy()
        kept[starts[~intervals.overlapping(starts, starts + (1 << BIN_BITS), self._nearby)] >> BIN_BITS] = 0
        return kept


class Shard(NamedTuple):
    """It reports the calls whose POS is in `owned`, and sees the reads that overlap `seen`."""

    owned: range
    seen: range


@dataclass(frozen=True)
class Shards:
    edges: Ints
    halos: Ints
    costs: list[float]

    @classmethod
    def plan(cls, piece_ends: NDArray[np.uint32], shard_cost: int, fewest_bins: int) -> Self:
        covered = piece_ends > 0
        costs = np.minimum(piece_ends / 2, READS_PER_START << BIN_BITS) + COST_OF_A_COVERED_BIN * covered
        gaps = gap_edges(covered, GAP_MARGIN_BINS)
        edges = cut_evenly(costs, gaps, shard_cost * COST_UNITS_PER_SHARD, STRETCH, fewest_bins)
        halos = np.where(np.isin(edges, gaps), 0, HALO)
        halos[[0, -1]] = 0
        return cls(edges << BIN_BITS, halos, costs_between(costs, edges))

    def __len__(self) -> int:
        return len(self.costs)

    def __getitem__(self, number: int) -> Shard:
        start, end = self.edges[number : number + 2].tolist()
        left, right = self.halos[number : number + 2].tolist()
        return Shard(range(start, end), range(start - left, end + right))

    def route(self, pieces: Records, genome: Genome) -> tuple[Records, Ints]:
        """Each piece once for every shard that sees it, with that shard's number."""
        extents = extents_of(pieces, genome)
        seen_until = np.maximum.accumulate((self.edges + self.halos)[1:])
        seen_from = np.minimum.accumulate((self.edges - self.halos)[-2::-1])[::-1]
        first = np.searchsorted(seen_until, extents.start, side="right")
        copies = np.searchsorted(seen_from, extents.end) - first
        which = np.repeat(np.arange(len(pieces)), copies)
        return pieces.take(which), first[which] + np.arange(len(which)) - (np.cumsum(copies) - copies)[which]


def deepest_locus(pieces: Records, genome: Genome) -> str:
    """As users write it: the few kilobases in which most of them start."""
    heads = pieces.heads()
    windows, counts = np.unique(heads["contig"].astype(np.int64) << 32 | heads["position"] >> 12, return_counts=True)
    contig, window = divmod(int(windows[counts.argmax()]), 1 << 32)
    return f"{genome.names[contig]}:{(window << 12) + 1}-{min(window + 1 << 12, genome.lengths[contig])}"
