"""The sites at which HaplotypeCaller could make a call, found from a pileup."""

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome
from mpirna.formats.records import Records
from mpirna.genomics import _evidence, intervals
from mpirna.genomics.alignments import Extents

LOWEST_QUALITY = 10
"""HaplotypeCaller's assembler ignores worse bases."""
FEWEST_READS = 2
"""The assembler prunes a path that fewer reads take."""
LOWEST_SNP_SHARE = 0.05
"""Each reference read halves a heterozygote's odds, so one Q45 base outweighs 16 of them at the most."""
LOWEST_INDEL_SHARE = 0.02
"""Lower, because reads that end near an indel are aligned without it and count as reference here."""
INDEL_REACH = 20
LOWEST_ACTIVE_SHARE = 0.1
REACH, CLIP_REACH = 45, 100
"""How far HaplotypeCaller's smoothing spreads a position's activity. It spreads that of a soft clip further."""


class Depth:
    def __init__(self, extents: Extents) -> None:
        self._starts, self._ends = np.sort(extents.start), np.sort(extents.end)

    def at(self, sites: Ints) -> Ints:
        return np.searchsorted(self._starts, sites, side="right") - np.searchsorted(self._ends, sites, side="right")


def candidate_windows(pieces: Records, extents: Extents, depth: Depth, genome: Genome) -> Ints:
    """The stretches of activity that hold a candidate.

    HaplotypeCaller assembles runs of active positions as a whole, and a marginal call depends on where its
    run begins and ends. So a window takes in every neighbour that could be part of the run.
    """
    reads, sites, alleles = _evidence.differences(
        pieces.data, pieces.offsets, extents.start, genome.bases, LOWEST_QUALITY
    )
    real = alleles != _evidence.CLIP
    candidates = _candidate_sites(reads[real], sites[real], alleles[real], depth)
    places, support = np.unique(sites, return_counts=True)
    active = np.concatenate([candidates, places[support >= LOWEST_ACTIVE_SHARE * depth.at(places)]])
    reach = np.where(np.isin(active, sites[~real]), CLIP_REACH, REACH)
    runs = intervals.merged(active - reach, active + reach + 1)
    windows: Ints = runs[intervals.overlapping(runs[:, 0], runs[:, 1], intervals.merged(candidates, candidates + 1))]
    return windows


def _candidate_sites(reads: Ints, sites: Ints, alleles: Ints, depth: Depth) -> Ints:
    keys, support = np.unique(sites << 8 | alleles, return_counts=True)
    lowest_share = np.where(keys & 255 == _evidence.INDEL, LOWEST_INDEL_SHARE, LOWEST_SNP_SHARE)
    frequent = support >= lowest_share * depth.at(keys >> 8)
    shared = keys[frequent & (support >= FEWEST_READS)] >> 8

    # An indel that one read shows may be in another too, aligned there as mismatches.
    order = np.argsort(sites, kind="stable")
    sorted_sites, changes_of_read = sites[order], np.cumsum(np.diff(reads[order], prepend=0) != 0)
    lone = keys[frequent & (keys & 255 == _evidence.INDEL)] >> 8
    first = np.searchsorted(sorted_sites, lone - INDEL_REACH)
    last = np.searchsorted(sorted_sites, lone + INDEL_REACH, side="right") - 1
    return np.concatenate([shared, lone[changes_of_read[last] > changes_of_read[first]]])
