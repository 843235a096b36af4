"""Moving items to the nodes that own their buckets. They travel in large blocks, and are sorted where they arrive."""

import operator
import pickle
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np
from mpi4py import MPI

from mpirna.errors import check_balance
from mpirna.formats import zstd
from mpirna.formats.arrays import Ints
from mpirna.formats.spill import Items, Spill, SpillWriter
from mpirna.parallel.placement import assign_nodes
from mpirna.parallel.world import World

BLOCK = 4
"""The tag."""


class Sizes(Protocol):
    @property
    def block_bytes(self) -> int: ...
    @property
    def round_bytes(self) -> int: ...
    @property
    def run_bytes(self) -> int: ...


@dataclass(frozen=True)
class Buckets:
    """The buckets that this node owns, costliest first. Any of its ranks can read any of them."""

    folder: Path
    numbers: list[int]
    spills: list[Spill]
    places: Ints
    """Each bucket's place among its node's."""
    sent: Ints
    """The bytes of rows that all ranks have sent to each bucket."""

    def read(self, bucket: int, batch_bytes: float = np.inf) -> Iterator[tuple[bytearray, bytearray]]:
        """The rows and the data of its items, in no particular order."""
        rows, data, received = bytearray(), bytearray(), 0
        for spill in self.spills:
            for more_rows, more_data in spill.blocks(int(self.places[bucket])):
                if len(rows) + len(data) >= batch_bytes:
                    yield rows, data
                    rows, data = bytearray(), bytearray()
                rows += more_rows
                data += more_data
                received += len(more_rows)
        account = {"bytes that describe records were sent": int(self.sent[bucket]), "received": received}
        check_balance(f"bucket {bucket} in {self.folder}", account)
        if rows:
            yield rows, data

    def rows(self, bucket: int) -> bytearray:
        return next((rows for rows, _ in self.read(bucket)), bytearray())


def shuffle(
    world: World, batches: Iterable[Items], costs: Sequence[float], folder: Path, sizes: Sizes, has_room: bool = True
) -> Buckets:
    """`costs` has one entry per bucket. Only ranks that have room for a run receive, and one on each node must."""
    folder.mkdir(parents=True, exist_ok=True)
    owned = assign_nodes(costs, [len(ranks) for ranks in world.nodes])
    owners, places, sent = np.zeros((3, len(costs)), np.int64)
    for node, buckets in enumerate(owned):
        owners[buckets], places[buckets] = node, np.arange(len(buckets))
    numbers = owned[world.node_number]
    writer = SpillWriter(folder / str(world.rank), len(numbers), sizes.run_bytes, sizes.block_bytes)
    post = _Post(world, writer, sizes, has_room)
    for items in batches:
        sent += np.bincount(items.buckets, minlength=len(costs)) * items.rows.shape[1]
        post.send(replace(items, buckets=places[items.buckets]), owners[items.buckets])
    post.finish()
    spills = world.node.combine([spill] if (spill := writer.finish()).runs else [], operator.add)
    return Buckets(folder, numbers, spills, places, world.combine(sent, np.add))


class _Post:
    """A rank keeps its own node's items. On each other node it has one peer, so that sorted input crowds none."""

    def __init__(self, world: World, writer: SpillWriter, sizes: Sizes, has_room: bool) -> None:
        self._world, self._writer, self._sizes = world, writer, sizes
        all_room = world.allgather(has_room)
        takers = ([rank for rank in ranks if all_room[rank]] for ranks in world.nodes)
        self._peers = [ranks[(world.node.rank + world.node_number) % len(ranks)] for ranks in takers]
        self._waiting: list[list[Items]] = [[] for _ in world.nodes]
        self._sending, self._arriving = deque[MPI.Request](), deque[MPI.Request]()
        self._sent, self._received = np.zeros(world.size, np.int64), 0
        world.monitor.callbacks.append(self._poll)

    def send(self, items: Items, nodes: Ints) -> None:
        if len(self._peers) == 1:
            self._writer.add(items)
        else:
            order = np.argsort(nodes.astype(np.min_scalar_type(len(self._peers))), kind="stable")
            for node, members in enumerate(np.split(order, np.cumsum(np.bincount(nodes))[:-1])):
                for part in items.in_parts(members, self._sizes.block_bytes):
                    self._add(node, part)
        self._wait_for_room()

    def finish(self) -> None:
        for node in range(len(self._peers)):
            self._send_block(node)
        expected = self._world.combine(self._sent, np.add)[self._world.rank]
        self._world.wait_until(lambda: self._received == expected and not self._sending)
        self._world.monitor.callbacks.remove(self._poll)

    def _add(self, node: int, part: Items) -> None:
        if node == self._world.node_number:
            return self._writer.add(part)
        self._waiting[node].append(part)
        if sum(own.size for own in self._waiting[node]) >= self._sizes.block_bytes:
            self._send_block(node)

    def _send_block(self, node: int) -> None:
        if parts := self._waiting[node]:
            self._waiting[node] = []
            self._sent[self._peers[node]] += 1
            # It counts as sent only once the peer takes it, so that no rank is flooded.
            self._sending.append(self._world.comm.issend(zstd.compress(pickle.dumps(parts)), self._peers[node], BLOCK))
            self._wait_for_room()

    def _wait_for_room(self) -> None:
        self._world.wait_until(lambda: len(self._sending) * self._sizes.block_bytes <= self._sizes.round_bytes)

    def _poll(self) -> bool:
        while message := self._world.comm.improbe(tag=BLOCK):
            self._arriving.append(message.irecv())
        while self._arriving and (answer := self._arriving[0].test())[0]:
            self._arriving.popleft()
            self._received += 1
            for part in pickle.loads(zstd.decompress_checked(answer[1] or b"", "a shuffle's message")):
                self._writer.add(part)
        self._sending = deque(request for request in self._sending if not request.Test())
        return bool(self._sending or self._arriving)
