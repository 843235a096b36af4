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
"""A shard may cost this many times its target, if that lets it end in a gap."""
COST_UNITS_PER_SHARD = 3
"""A shard costs this many times `shard_cost`. Checkpoints record that limit, and changing it would void them."""
COST_OF_A_COVERED_BIN = 4
"""The cost is counted in reads. HaplotypeCaller spends time on every covered position, however shallow."""
_CALLABLE_DEPTH = 10
"""By default, Mutect2 counts a site as callable from this depth on."""
_LOCUS_BITS = 12
"""The deepest locus is sought among windows of 4,096 bases."""


class Requested:
    """The sites at which the user wants calls."""

    def __init__(self, sites: Ints, has_thousands_separators: bool = False) -> None:
        """Take merged intervals, and whether the BED file that they came from has thousands separators."""
        self.sites = sites
        self.has_thousands_separators = has_thousands_separators
        reach = LONGEST_ASSEMBLY_REGION + ASSEMBLY_PADDING
        self._nearby = intervals.merged(sites[:, 0] - reach, sites[:, 1] + reach)

    def can_use(self, pieces: Records, genome: Genome) -> Mask:
        """Tell which pieces lie near enough to the requested sites to matter to a call there."""
        extents = extents_of(pieces, genome)
        return intervals.overlapping(extents.start, extents.end, self._nearby)

    def only_nearby(self, per_bin: NDArray[np.uint32]) -> NDArray[np.uint32]:
        """Return a copy of these counts, with zero in the bins that are too far from the requested sites to matter."""
        starts = np.flatnonzero(per_bin) << BIN_BITS
        kept = per_bin.copy()
        is_nearby = intervals.overlapping(starts, starts + (1 << BIN_BITS), self._nearby)
        kept[starts[~is_nearby] >> BIN_BITS] = 0
        return kept


class Shard(NamedTuple):
    """A stretch of the genome that reports the calls whose POS is in `owned`, from the reads that overlap `seen`."""

    owned: range
    seen: range


@dataclass(frozen=True)
class Shards:
    """All shards of a sample, which together own the whole genome."""

    edges: Ints
    """The first site of each shard, and the end of the last."""
    halos: Ints
    """For each edge, how far the shards on either side see past it."""
    costs: list[float]

    @classmethod
    def plan(cls, piece_ends: NDArray[np.uint32], shard_cost: int, min_bins: int) -> Self:
        """Cut the genome into shards of similar cost. `piece_ends` counts the starts and ends of pieces in each bin."""
        covered = piece_ends > 0
        # A piece has two ends, and HaplotypeCaller keeps only READS_PER_START at each site of a bin.
        costs = np.zeros(len(piece_ends))
        costs[covered] = np.minimum(piece_ends[covered] / 2, READS_PER_START << BIN_BITS) + COST_OF_A_COVERED_BIN
        gaps = gap_edges(covered, GAP_MARGIN_BINS)
        edges = cut_evenly(costs, gaps, shard_cost * COST_UNITS_PER_SHARD, STRETCH, min_bins)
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
        """Return each piece once for every shard that sees it, and those shards' numbers."""
        extents = extents_of(pieces, genome)
        # The halos differ, so the bounds are widened until they rise from shard to shard and can be searched.
        seen_until = np.maximum.accumulate((self.edges + self.halos)[1:])
        seen_from = np.minimum.accumulate((self.edges - self.halos)[-2::-1])[::-1]
        first_shards = np.searchsorted(seen_until, extents.start, side="right")
        copies = np.searchsorted(seen_from, extents.end) - first_shards
        indices = np.repeat(np.arange(len(pieces)), copies)
        shard_numbers = first_shards[indices] + np.arange(len(indices)) - (np.cumsum(copies) - copies)[indices]
        return pieces.take(indices), shard_numbers


def deepest_locus(pieces: Records, genome: Genome) -> str:
    """Return the few kilobases in which most pieces start, as CONTIG:START-END."""
    heads = pieces.heads()
    windows, counts = np.unique(
        (heads["contig"].astype(np.int64) << 32) | (heads["position"] >> _LOCUS_BITS), return_counts=True
    )
    contig, window = divmod(int(windows[counts.argmax()]), 1 << 32)
    start = (window << _LOCUS_BITS) + 1
    end = min((window + 1) << _LOCUS_BITS, genome.lengths[contig])
    return f"{genome.names[contig]}:{start}-{end}"


def share_of_deep_sites(pieces: Records, genome: Genome, shard: Shard) -> float:
    """Return the share that the shard owns of the sites which it sees, and which are deep enough for Mutect2."""
    extents = extents_of(pieces, genome)
    edges = np.concatenate([extents.start, extents.end])
    order = np.argsort(edges, kind="stable")
    depths = np.cumsum(np.where(order < len(pieces), 1, -1))
    is_deep = depths[:-1] >= _CALLABLE_DEPTH

    def deep_sites_in(sites: range) -> int:
        return int(np.diff(edges[order].clip(sites.start, sites.stop))[is_deep].sum())

    return deep_sites_in(shard.owned) / max(1, deep_sites_in(shard.seen))
