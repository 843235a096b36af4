"""Sets of half-open intervals of sites, as arrays of (start, end) rows."""

import numpy as np

from mpirna.formats.arrays import Ints, Mask
from mpirna.formats.genome import Genome


def merged(starts: Ints, ends: Ints) -> Ints:
    """The union, as sorted intervals that neither overlap nor touch."""
    starts, ends = np.sort(starts), np.sort(ends)
    apart = starts[1:] > ends[:-1]
    return np.column_stack([np.append(starts[:1], starts[1:][apart]), np.append(ends[:-1][apart], ends[-1:])])


def clipped(intervals: Ints, bounds: range) -> Ints:
    inside = np.clip(intervals, bounds.start, bounds.stop)
    kept: Ints = inside[inside[:, 0] < inside[:, 1]]
    return kept


def intersection(ours: Ints, theirs: Ints) -> Ints:
    """Of two sets of merged intervals. The work grows with `ours`, and with what it meets of `theirs`."""
    first = np.searchsorted(theirs[:, 1], ours[:, 0], side="right")
    counts = np.searchsorted(theirs[:, 0], ours[:, 1]) - first
    own = np.repeat(np.arange(len(ours)), counts)
    met = theirs[first[own] + np.arange(len(own)) - (np.cumsum(counts) - counts)[own]]
    return np.column_stack([np.maximum(ours[own, 0], met[:, 0]), np.minimum(ours[own, 1], met[:, 1])])


def without(ours: Ints, theirs: Ints) -> Ints:
    """Of two sets of merged intervals."""
    return intersection(ours, np.concatenate([[-1], theirs.ravel(), [np.iinfo(np.int64).max]]).reshape(-1, 2))


def whole(genome: Genome) -> Ints:
    return np.column_stack([genome.starts, genome.starts + genome.lengths])


def overlapping(starts: Ints, ends: Ints, intervals: Ints) -> Mask:
    """Which of the (start, end) overlap any of the merged `intervals`."""
    return np.searchsorted(intervals[:, 1], starts, side="right") < np.searchsorted(intervals[:, 0], ends)


def bed_text(intervals: Ints, genome: Genome) -> str:
    """BED lines, cut at the edges of contigs."""
    lines = []
    first_contigs, last_contigs = genome.contigs_at((intervals - np.array([0, 1], np.int64)).T).tolist()
    for (start, end), first, last in zip(intervals.tolist(), first_contigs, last_contigs, strict=True):
        for contig in range(max(first, 0), last + 1):
            offset, length = int(genome.starts[contig]), int(genome.lengths[contig])
            if start - offset < length:
                lines.append(f"{genome.names[contig]}\t{max(start - offset, 0)}\t{min(end - offset, length)}\n")
    return "".join(lines)
