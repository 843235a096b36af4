"""Which node owns which piece of work."""

import heapq
from collections.abc import Sequence


def assign_nodes(costs: Sequence[float], node_sizes: Sequence[int]) -> list[list[int]]:
    """Each node's buckets, costliest first: the next goes to the node with the least work per rank."""
    owned: list[list[int]] = [[] for _ in node_sizes]
    loads = [(0.0, node) for node in range(len(node_sizes))]
    for bucket in sorted(range(len(costs)), key=lambda bucket: -costs[bucket]):
        load, node = loads[0]
        owned[node].append(bucket)
        heapq.heapreplace(loads, (load + costs[bucket] / node_sizes[node], node))
    return owned
