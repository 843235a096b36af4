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
"""It is lower, because reads that end near an indel are aligned without it and count as reference here."""
INDEL_REACH = 20
"""Another read's difference from the reference supports an indel if it lies within this many bases."""
_ALLELE_BITS = 8
_ALLELE_MASK = (1 << _ALLELE_BITS) - 1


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
    has_candidate = intervals.overlapping(runs[:, 0], runs[:, 1], intervals.merged(candidates, candidates + 1))
    windows: Ints = runs[has_candidate]
    return windows


def _candidate_sites(reads: Ints, sites: Ints, alleles: Ints, activity: Activity) -> Ints:
    """Return the sites at which an allele has enough support to be assembled.

    The first three arguments have an entry for each difference of a read from the reference.
    """
    keys, support = np.unique((sites << _ALLELE_BITS) | alleles, return_counts=True)
    is_indel = keys & _ALLELE_MASK == _evidence.INDEL
    min_shares = np.where(is_indel, LOWEST_INDEL_SHARE, LOWEST_SNP_SHARE)
    is_frequent = support >= min_shares * activity.depth_at(keys >> _ALLELE_BITS)
    supported_sites = keys[is_frequent & (support >= MIN_READS)] >> _ALLELE_BITS

    # An indel that one read shows may be in another too, aligned there as mismatches.
    order = np.argsort(sites, kind="stable")
    sorted_sites = sites[order]
    changes_of_read = np.cumsum(np.diff(reads[order], prepend=0) != 0)
    indel_sites = keys[is_frequent & is_indel] >> _ALLELE_BITS
    first_nearby = np.searchsorted(sorted_sites, indel_sites - INDEL_REACH)
    last_nearby = np.searchsorted(sorted_sites, indel_sites + INDEL_REACH, side="right") - 1
    has_another_read = changes_of_read[last_nearby] > changes_of_read[first_nearby]
    return np.concatenate([supported_sites, indel_sites[has_another_read]])
