"""Sets of half-open intervals of sites, as arrays of (start, end) rows."""

import numpy as np

from mpirna.formats.arrays import Ints, Mask
from mpirna.formats.genome import Genome


def merged(starts: Ints, ends: Ints) -> Ints:
    """Return the union, as sorted intervals that neither overlap nor touch."""
    starts = np.sort(starts)
    ends = np.sort(ends)
    is_gap = starts[1:] > ends[:-1]
    merged_starts = np.append(starts[:1], starts[1:][is_gap])
    merged_ends = np.append(ends[:-1][is_gap], ends[-1:])
    return np.column_stack([merged_starts, merged_ends])


def clipped(intervals: Ints, bounds: range) -> Ints:
    """Return the parts of the intervals that lie within `bounds`."""
    inside = np.clip(intervals, bounds.start, bounds.stop)
    kept: Ints = inside[inside[:, 0] < inside[:, 1]]
    return kept


def intersection(ours: Ints, theirs: Ints) -> Ints:
    """Return what two sets of merged intervals have in common.

    The work grows with `ours`, and with those of `theirs` that it overlaps.
    """
    first_overlaps = np.searchsorted(theirs[:, 1], ours[:, 0], side="right")
    counts = np.searchsorted(theirs[:, 0], ours[:, 1]) - first_overlaps
    # Each of ours is repeated once for every one of theirs that it overlaps.
    our_rows = np.repeat(np.arange(len(ours)), counts)
    earlier_overlaps = np.cumsum(counts) - counts
    partners = theirs[first_overlaps[our_rows] + np.arange(len(our_rows)) - earlier_overlaps[our_rows]]
    starts = np.maximum(ours[our_rows, 0], partners[:, 0])
    ends = np.minimum(ours[our_rows, 1], partners[:, 1])
    return np.column_stack([starts, ends])


def without(ours: Ints, theirs: Ints) -> Ints:
    """Return the parts of `ours` that lie outside `theirs`. Both must be merged."""
    complement = np.concatenate([[-1], theirs.ravel(), [np.iinfo(np.int64).max]]).reshape(-1, 2)
    return intersection(ours, complement)


def whole(genome: Genome) -> Ints:
    """Return one interval for each contig."""
    return np.column_stack([genome.starts, genome.starts + genome.lengths])


def overlapping(starts: Ints, ends: Ints, intervals: Ints) -> Mask:
    """Tell which of the (start, end) pairs overlap any of the merged `intervals`."""
    return np.searchsorted(intervals[:, 1], starts, side="right") < np.searchsorted(intervals[:, 0], ends)


def bed_text(intervals: Ints, genome: Genome) -> str:
    """Return the intervals as BED lines, cut at the edges of contigs."""
    lines = []
    first_and_last_sites = intervals - np.array([0, 1], np.int64)
    first_contigs, last_contigs = genome.contigs_at(first_and_last_sites.T).tolist()
    for (start, end), first, last in zip(intervals.tolist(), first_contigs, last_contigs, strict=True):
        for contig in range(max(first, 0), last + 1):
            offset = int(genome.starts[contig])
            length = int(genome.lengths[contig])
            if start - offset < length:
                lines.append(f"{genome.names[contig]}\t{max(start - offset, 0)}\t{min(end - offset, length)}\n")
    return "".join(lines)
