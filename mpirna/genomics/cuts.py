"""Cutting the genome into stretches of similar cost, in gaps where there are any."""

import numpy as np

from mpirna.formats.arrays import Floats, Ints, Mask
from mpirna.formats.genome import Genome

BIN_BITS = 8


def bin_count(genome: Genome) -> int:
    return (genome.size >> BIN_BITS) + 1


def gap_edges(occupied: Mask, margin: int) -> Ints:
    """One bin edge in each run of empty bins that has room for `margin` of them on both sides."""
    full = np.flatnonzero(occupied)
    return full[:-1][np.diff(full) > 2 * margin] + 1 + margin


def cut_evenly(costs: Floats, gaps: Ints, target: float, stretch: float, fewest_bins: int) -> Ints:
    """Bin edges, from 0 to the last, between which the bins cost about `target`.

    A stretch ends at the gap nearest its target that gives it between half and `stretch` times that cost.
    Failing that it ends among reads, but not within `fewest_bins` of its first read.
    """
    before = np.concatenate([[0], np.cumsum(costs)])
    before_gaps = before[gaps]
    edges = [0]
    while before[-1] - (spent := before[edges[-1]]) > 1.5 * target:
        first_read = int(np.searchsorted(before, spent, side="right")) - 1
        forced = max(int(np.searchsorted(before, spent + target)), first_read + fewest_bins)
        most = max(spent + stretch * target, before[min(forced, len(costs))])
        near = slice(np.searchsorted(before_gaps, spent + target / 2), np.searchsorted(before_gaps, most, "right"))
        if near.start < near.stop:
            edges.append(int(gaps[near][np.abs(before_gaps[near] - spent - target).argmin()]))
        elif forced < len(costs) and before[-1] > most:
            edges.append(forced)
        else:
            break
    return np.array([*edges, len(costs)], np.int64)


def costs_between(costs: Floats, edges: Ints) -> list[float]:
    return [float(cost) for cost in np.add.reduceat(costs, edges[:-1])]
