"""Cutting the genome into stretches of similar cost, in gaps where there are any."""

import numpy as np

from mpirna.formats.arrays import Floats, Ints, Mask
from mpirna.formats.genome import Genome

BIN_BITS = 8
"""A bin has 256 sites, so the bin of a site is `site >> BIN_BITS`."""
_MAX_REMAINDER = 1.5
"""What is left of the genome is cut again only if it costs more than this many times the target."""


def bin_count(genome: Genome) -> int:
    return (genome.size >> BIN_BITS) + 1


def gap_edges(occupied: Mask, margin: int) -> Ints:
    """Return one bin edge in each run of empty bins that has room for `margin` of them on both sides."""
    occupied_bins = np.flatnonzero(occupied)
    is_before_gap = np.diff(occupied_bins) > 2 * margin
    return occupied_bins[:-1][is_before_gap] + 1 + margin


def cut_evenly(costs: Floats, gaps: Ints, target: float, stretch: float, min_bins: int) -> Ints:
    """Return bin edges, from 0 to the last, between which the bins cost about `target`.

    A stretch ends at the gap nearest its target that gives it between half and `stretch` times that cost.
    Failing that it ends among reads, but not within `min_bins` of its first read.
    """
    cost_before = np.zeros(len(costs) + 1)
    np.cumsum(costs, out=cost_before[1:])
    cost_before_gaps = cost_before[gaps]
    total_cost = cost_before[-1]
    edges = [0]
    while total_cost - cost_before[edges[-1]] > _MAX_REMAINDER * target:
        spent = cost_before[edges[-1]]
        first_occupied_bin = int(np.searchsorted(cost_before, spent, side="right")) - 1
        edge_at_target = int(np.searchsorted(cost_before, spent + target))
        forced_edge = max(edge_at_target, first_occupied_bin + min_bins)
        max_spent = max(spent + stretch * target, cost_before[min(forced_edge, len(costs))])

        first_gap = np.searchsorted(cost_before_gaps, spent + target / 2)
        stop_gap = np.searchsorted(cost_before_gaps, max_spent, "right")
        near = slice(first_gap, stop_gap)
        if near.start < near.stop:
            nearest = np.abs(cost_before_gaps[near] - spent - target).argmin()
            edges.append(int(gaps[near][nearest]))
        elif forced_edge < len(costs) and total_cost > max_spent:
            edges.append(forced_edge)
        else:
            break
    return np.array([*edges, len(costs)], np.int64)


def costs_between(costs: Floats, edges: Ints) -> list[float]:
    """Return the total cost of the bins between each edge and the next."""
    return [float(cost) for cost in np.add.reduceat(costs, edges[:-1])]
