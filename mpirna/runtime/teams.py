"""Groups of nodes that each take whole samples. No result depends on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mpirna.parallel.placement import assign_nodes

Seconds = Callable[[Sequence[int], int], float]
"""Roughly, from samples' input bytes and a number of ranks."""
PASS_SECONDS, OTHER_SECONDS, READER_SECONDS = 0.45e-6, 0.5e-6, 0.01e-6
"""Of one core for a byte of gzip FASTQ."""
SAMPLE_SECONDS = 20
"""What more ranks do not shorten."""
CLOSE_ENOUGH = 1.02


def call_seconds(sizes: Sequence[int], ranks: int) -> float:
    per_byte = max(PASS_SECONDS / ranks, READER_SECONDS) + (PASS_SECONDS + OTHER_SECONDS) / ranks
    return SAMPLE_SECONDS * len(sizes) + sum(sizes) * per_byte


def count_seconds(sizes: Sequence[int], ranks: int) -> float:
    """Its samples are read side by side."""
    return max(sum(sizes) * PASS_SECONDS / ranks, max(sizes, default=0) * READER_SECONDS)


@dataclass(frozen=True)
class Teams:
    nodes: list[list[int]]
    samples: list[list[int]]
    """For each team, the largest first."""
    seconds: float

    @classmethod
    def plan(cls, sizes: Sequence[int], node_ranks: Sequence[int], seconds: Seconds, team_nodes: int | None) -> "Teams":
        """Unless their size is given, the smallest teams that finish about as soon as any."""

        def with_teams(count: int) -> "Teams":
            nodes = [own.tolist() for own in np.array_split(np.arange(len(node_ranks)), count)]
            ranks = [sum(node_ranks[node] for node in own) for own in nodes]
            samples = assign_nodes([1 + size for size in sizes], ranks)
            return cls(nodes, samples, max(map(seconds, ([sizes[n] for n in own] for own in samples), ranks)))

        if team_nodes:
            return with_teams(max(1, len(node_ranks) // team_nodes))
        plans = [with_teams(count) for count in range(max(1, min(len(node_ranks), len(sizes))), 0, -1)]
        soonest = min(plan.seconds for plan in plans)
        return next(plan for plan in plans if plan.seconds <= CLOSE_ENOUGH * soonest)

    @property
    def fewest_nodes(self) -> int:
        return min(map(len, self.nodes))

    def of_node(self, node: int) -> int:
        return next(team for team, nodes in enumerate(self.nodes) if node in nodes)
