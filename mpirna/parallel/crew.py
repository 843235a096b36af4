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
    """The ranks of a node, which share out work on the node's copy of some memory.

    Its methods are collective, and end when all of the node's ranks have finished.
    """

    def __init__(self, world: World, has_room: bool) -> None:
        """`has_room` says whether this rank has the memory to take a part in `fill_and_broadcast`."""
        self._world = world
        self._node = world.node
        self._has_room = has_room

    @property
    def size(self) -> int:
        """The number of ranks on all nodes."""
        return self._world.size

    def each(self, items: Sequence[T], takes_part: bool = True) -> Iterator[T]:
        """Yield this rank's share of the items."""
        for _, item in self._node.share_out(items, takes_part):
            yield item
        self._node.barrier()

    def in_waves(self, items: Sequence[T], read: Callable[[T], Bytes]) -> Iterator[tuple[T, Bytes]]:
        """Yield this rank's share of the items, each with what `read` returns for it.

        A wave has one item for each rank. An item is yielded only when all before it have been read, so the caller
        may overwrite their memory.
        """
        node = self._node
        for wave_start in range(0, len(items), node.size):
            index = wave_start + node.rank
            # The last wave may have no item for this rank.
            share = [(item, read(item)) for item in items[index : index + 1]]
            node.barrier()
            yield from share
        node.barrier()

    def fill_and_broadcast(self, rows: Rows, cuts: Sequence[int]) -> Iterator[int]:
        """Yield the numbers of the parts of `rows` that this rank must fill. Part n is from cuts[n] to cuts[n + 1].

        Each node fills a run of parts in proportion to its ranks. At the end it sends them to the other nodes, so that
        every copy has all rows.
        """
        world = self._world
        part_count = len(cuts) - 1
        ranks_before_node = np.cumsum([0, *map(len, world.nodes)])
        first_parts = (ranks_before_node * part_count // world.size).tolist()
        parts_of_this_node = range(first_parts[world.node_number], first_parts[world.node_number + 1])
        yield from self.each(parts_of_this_node, self._has_room)
        if self._node.is_first:
            for sender, (first_part, stop_part) in enumerate(pairwise(first_parts)):
                data = rows[cuts[first_part] : cuts[stop_part]].view(np.uint8)
                for start in range(0, len(data), MESSAGE_BYTES):
                    message = data[start : start + MESSAGE_BYTES]
                    world.leaders.finish_transfer(world.leaders.comm.Ibcast(message.data, sender))
        self._node.barrier()
