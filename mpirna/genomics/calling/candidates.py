"""The sites at which HaplotypeCaller could make a call, found from a pileup."""

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome
from mpirna.formats.records import Records
from mpirna.genomics import _evidence, intervals
from mpirna.genomics.alignments import Extents
from mpirna.genomics.calling.activity import REACH, Activity

LOWEST_QUALITY = 10
"""HaplotypeCaller's assembler ignores worse bases."""
MIN_READS = 2
"""The assembler prunes a path that fewer reads take."""
LOWEST_SNP_SHARE = 0.05
"""Each reference read halves a heterozygote's odds, so one Q45 base outweighs 16 of them at the most."""
LOWEST_INDEL_SHARE = 0.02
"""Lower, because reads that end near an indel are aligned without it and count as reference here."""
INDEL_REACH = 20


def candidate_windows(pieces: Records, extents: Extents, genome: Genome) -> Ints:
    """Return the stretches of activity that hold a candidate.

    HaplotypeCaller assembles runs of active positions as a whole, and a marginal call depends on where its
    run begins and ends. So a window takes in every active site whose reach meets the run.
    """
    activity = Activity(pieces, extents, genome)
    reads, sites, alleles = _evidence.differences(
        pieces.data, pieces.offsets, extents.start, genome.bases, LOWEST_QUALITY
    )
    candidates = _candidate_sites(reads, sites, alleles, activity)
    active = np.concatenate([candidates, activity.active_sites()])
    runs = intervals.merged(active - REACH, active + REACH + 1)
    windows: Ints = runs[intervals.overlapping(runs[:, 0], runs[:, 1], intervals.merged(candidates, candidates + 1))]
    return windows


def _candidate_sites(reads: Ints, sites: Ints, alleles: Ints, activity: Activity) -> Ints:
    keys, support = np.unique(sites << 8 | alleles, return_counts=True)
    lowest_share = np.where(keys & 255 == _evidence.INDEL, LOWEST_INDEL_SHARE, LOWEST_SNP_SHARE)
    frequent = support >= lowest_share * activity.depth_at(keys >> 8)
    shared = keys[frequent & (support >= MIN_READS)] >> 8

    # An indel that one read shows may be in another too, aligned there as mismatches.
    order = np.argsort(sites, kind="stable")
    sorted_sites, changes_of_read = sites[order], np.cumsum(np.diff(reads[order], prepend=0) != 0)
    lone = keys[frequent & (keys & 255 == _evidence.INDEL)] >> 8
    first = np.searchsorted(sorted_sites, lone - INDEL_REACH)
    last = np.searchsorted(sorted_sites, lone + INDEL_REACH, side="right") - 1
    return np.concatenate([shared, lone[changes_of_read[last] > changes_of_read[first]]])
