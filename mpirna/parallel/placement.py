"""Which node owns which piece of work."""

import heapq
from collections.abc import Sequence


def assign_nodes(costs: Sequence[float], node_sizes: Sequence[int]) -> list[list[int]]:
    """Return each node's buckets, costliest first.

    The buckets are dealt out in that order, each to the node that has the least work per rank so far.
    """
    buckets_by_node: list[list[int]] = [[] for _ in node_sizes]
    # This is a heap of (work per rank, node).
    loads = [(0.0, node) for node in range(len(node_sizes))]
    for bucket in sorted(range(len(costs)), key=lambda bucket: -costs[bucket]):
        load, node = loads[0]
        buckets_by_node[node].append(bucket)
        heapq.heapreplace(loads, (load + costs[bucket] / node_sizes[node], node))
    return buckets_by_node
