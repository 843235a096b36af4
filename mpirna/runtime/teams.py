"""Groups of nodes that each take whole samples. No result depends on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mpirna.parallel.placement import assign_nodes

Seconds = Callable[[Sequence[int], int], float]
"""A function that estimates a team's time from its samples' input bytes and its number of ranks."""

# These are one core's seconds per byte of gzip FASTQ: for an alignment pass, for the later steps, and for reading.
PASS_SECONDS = 0.45e-6
OTHER_SECONDS = 0.5e-6
READER_SECONDS = 0.01e-6

SAMPLE_SECONDS = 20
"""The part of each sample's time that more ranks do not shorten."""
CLOSE_ENOUGH = 1.02
"""A plan is as good as the fastest if it takes at most this many times as long."""


def call_seconds(sizes: Sequence[int], ranks: int) -> float:
    """Estimate how long `call` takes for samples of these sizes, which a team takes one after another."""
    # The first pass cannot go faster than the input is read.
    first_pass = max(PASS_SECONDS / ranks, READER_SECONDS)
    later_steps = (PASS_SECONDS + OTHER_SECONDS) / ranks
    return SAMPLE_SECONDS * len(sizes) + sum(sizes) * (first_pass + later_steps)


def count_seconds(sizes: Sequence[int], ranks: int) -> float:
    """Estimate how long `count` takes for samples of these sizes, which are read side by side."""
    aligning = sum(sizes) * PASS_SECONDS / ranks
    reading = max(sizes, default=0) * READER_SECONDS
    return max(aligning, reading)


@dataclass(frozen=True)
class Teams:
    """A division of the nodes into teams, and of the samples among the teams."""

    nodes: list[list[int]]
    """The numbers of each team's nodes."""
    samples: list[list[int]]
    """The indices of each team's samples, the largest sample first."""
    seconds: float
    """The estimated time of the slowest team."""

    @classmethod
    def plan(cls, sizes: Sequence[int], node_ranks: Sequence[int], seconds: Seconds, team_nodes: int | None) -> "Teams":
        """Return teams of `team_nodes` nodes, or else the smallest teams that finish about as soon as any.

        `sizes` has each sample's input bytes, and `node_ranks` each node's number of ranks.
        """

        def with_teams(count: int) -> "Teams":
            nodes = [part.tolist() for part in np.array_split(np.arange(len(node_ranks)), count)]
            team_ranks = [sum(node_ranks[node] for node in team) for team in nodes]
            # Each sample costs at least 1, so that empty ones are spread over the teams too.
            samples = assign_nodes([1 + size for size in sizes], team_ranks)
            team_sizes = [[sizes[index] for index in indices] for indices in samples]
            return cls(nodes, samples, max(map(seconds, team_sizes, team_ranks)))

        if team_nodes:
            return with_teams(max(1, len(node_ranks) // team_nodes))
        max_teams = max(1, min(len(node_ranks), len(sizes)))
        plans = [with_teams(count) for count in range(max_teams, 0, -1)]
        soonest = min(plan.seconds for plan in plans)
        return next(plan for plan in plans if plan.seconds <= CLOSE_ENOUGH * soonest)

    @property
    def min_nodes(self) -> int:
        """The number of nodes in the smallest team."""
        return min(map(len, self.nodes))

    def of_node(self, node: int) -> int:
        """Return the number of the team that a node is in."""
        return next(team for team, nodes in enumerate(self.nodes) if node in nodes)
