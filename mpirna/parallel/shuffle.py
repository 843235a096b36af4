"""Moving blocks of bytes to the nodes that own their buckets, in bounded Alltoallv rounds."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mpirna.errors import check_balance
from mpirna.formats import zstd
from mpirna.formats.arrays import Ints
from mpirna.parallel.placement import assign_nodes
from mpirna.parallel.world import World

_FRAME = struct.Struct("<II")  # bucket, length of the compressed block
Block = tuple[int, bytes]


@dataclass(frozen=True)
class Buckets:
    """The buckets that this node owns, costliest first, each a file on its scratch."""

    folder: Path
    numbers: list[int]
    sent: Ints
    """How many blocks all ranks have sent to each bucket."""

    def drain(self, bucket: int) -> Iterator[bytes]:
        """The bucket's blocks, in no particular order. Reading it deletes it."""
        path, received = self.folder / str(bucket), 0
        if path.exists():
            with path.open("rb") as spill:
                path.unlink()
                while len(head := spill.read(_FRAME.size)) == _FRAME.size:
                    yield zstd.unsqueeze(spill.read(_FRAME.unpack(head)[1]), path)
                    received += 1
        check_balance(str(path), {"blocks of records were sent": int(self.sent[bucket]), "received": received})


def shuffle(world: World, blocks: Iterable[Block], costs: Sequence[float], folder: Path, round_bytes: int) -> Buckets:
    """Send each (bucket, bytes) to the node that owns the bucket, and spill it into `folder` there.

    `costs` has one entry per bucket. No rank sends or receives more than `round_bytes` in a round.
    """
    folder.mkdir(exist_ok=True)
    owned = assign_nodes(costs, [len(ranks) for ranks in world.nodes])
    writer = {
        bucket: ranks[place % len(ranks)]
        for ranks, buckets in zip(world.nodes, owned, strict=True)
        for place, bucket in enumerate(buckets)
    }
    outgoing = [bytearray() for _ in range(world.size)]
    incoming = [bytearray() for _ in range(world.size)]
    sent = np.zeros(len(costs), np.int64)
    blocks, exhausted, everyone_done = iter(blocks), False, False
    while not everyone_done:
        waiting = sum(map(len, outgoing))
        while waiting < round_bytes and not exhausted:
            world.monitor.check()
            if (block := next(blocks, None)) is None:
                exhausted = True
            else:
                squeezed = zstd.squeeze(block[1])
                outgoing[writer[block[0]]] += _FRAME.pack(block[0], len(squeezed)) + squeezed
                waiting += len(squeezed)
                sent[block[0]] += 1
        everyone_done = _exchange(world, outgoing, incoming, exhausted, max(1, round_bytes // world.size))
        for stream in incoming:
            _spill(stream, folder)
    return Buckets(folder, owned[world.node_number], world.combine(sent, np.add))


def _exchange(world: World, outgoing: list[bytearray], incoming: list[bytearray], exhausted: bool, quota: int) -> bool:
    """Move up to `quota` bytes between each two ranks. Returns whether all ranks have sent everything."""
    sending = [min(len(stream), quota) for stream in outgoing]
    sent = b"".join([memoryview(stream)[:count] for stream, count in zip(outgoing, sending, strict=True)])
    for stream, count in zip(outgoing, sending, strict=True):
        del stream[:count]
    done = exhausted and not any(outgoing)
    offers = np.array([(count, done) for count in sending], np.int64)
    answers = np.empty_like(offers)
    world.wait_for_peers(world.comm.Ialltoall(offers, answers).Test)
    receiving = answers[:, 0]
    received = np.empty(receiving.sum(), np.uint8)
    world.finish_transfer(
        world.comm.Ialltoallv([np.frombuffer(sent, np.uint8), sending], [received, receiving.tolist()])
    )
    for stream, part in zip(incoming, np.split(received, np.cumsum(receiving)[:-1]), strict=True):
        stream += part.data
    return bool(answers[:, 1].all())


def _spill(stream: bytearray, folder: Path) -> None:
    """Append the whole frames at the start of `stream` to their buckets' files."""
    while len(stream) >= _FRAME.size:
        bucket, length = _FRAME.unpack_from(stream)
        end = _FRAME.size + length
        if end > len(stream):
            return
        with (folder / str(bucket)).open("ab") as spill:
            spill.write(stream[:end])
        del stream[:end]
