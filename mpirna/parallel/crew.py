"""A node's ranks at work on memory that they share, of which every node has a copy."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

from mpirna.formats.arrays import Bytes, Rows
from mpirna.parallel.world import World

T = TypeVar("T")

MESSAGE_BYTES = 256 << 20


class NodeCrew:
    """Its methods are collective, and end when all of the node's ranks are through."""

    def __init__(self, world: World, has_room: bool) -> None:
        """Only ranks that have room for a part take one."""
        self._world, self._node, self._has_room = world, world.node, has_room

    @property
    def size(self) -> int:
        return self._world.size

    def each(self, items: Sequence[T], takes_part: bool = True) -> Iterator[T]:
        yield from (item for _, item in self._node.share_out(items, takes_part))
        self._node.barrier()

    def in_waves(self, items: Sequence[T], read: Callable[[T], Bytes]) -> Iterator[tuple[T, Bytes]]:
        node = self._node
        for first in range(0, len(items), node.size):
            own = [(item, read(item)) for item in items[first : first + node.size][node.rank :: node.size]]
            node.barrier()
            yield from own
        node.barrier()

    def among_copies(self, rows: Rows, cuts: Sequence[int]) -> Iterator[int]:
        world, parts = self._world, len(cuts) - 1
        firsts = (np.cumsum([0, *map(len, world.nodes)]) * parts // world.size).tolist()
        yield from self.each(range(*firsts[world.node_number :][:2]), self._has_room)
        for node, (first, stop) in enumerate(pairwise(firsts) if self._node.is_first else ()):
            data = rows[cuts[first] : cuts[stop]].view(np.uint8)
            for start in range(0, len(data), MESSAGE_BYTES):
                world.leaders.finish_transfer(world.leaders.comm.Ibcast(data[start:][:MESSAGE_BYTES].data, node))
        self._node.barrier()
