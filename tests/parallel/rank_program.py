"""Runs under mpirun. Every rank checks what it got, and the first prints how many items arrived."""

import random
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from mpirna.errors import LostWorkError
from mpirna.formats.spill import Items
from mpirna.parallel.mailbox import Mailbox
from mpirna.parallel.scatter import Scatter
from mpirna.parallel.shuffle import shuffle
from mpirna.parallel.world import World
from mpirna.runtime.limits import Limits
from tests.damage import flipped

BUCKETS = 11
SIZES = Limits(block_bytes=6000, round_bytes=1000, run_bytes=20_000)


def items_of(rank):
    """Each has a bucket, a row with its data's length, and the data. The last rank's are sorted."""
    rng = random.Random(rank)
    items = [(rng.randrange(BUCKETS), rng.randbytes(rng.choice([0, 3, 5000]))) for _ in range(30 * rank)]
    return sorted(items) if rank == world.size - 1 else items


def batch_of(items):
    lengths = np.array([len(data) for _, data in items])
    rows = Items.of_rows(np.array([bucket for bucket, _ in items]), lengths)
    return replace(
        rows, data=np.frombuffer(b"".join(data for _, data in items), np.uint8), offsets=np.cumsum([0, *lengths])
    )


def read(buckets, bucket):
    for rows, data in buckets.read(bucket, 7000):
        edges = np.cumsum([0, *np.frombuffer(rows, np.int64)])
        assert edges[-1] == len(data)
        yield from ((bucket, bytes(data[start:end])) for start, end in pairwise(edges))


world = World(ranks_per_node=2)
folder, own = Path(sys.argv[1], f"node{world.node_number}"), items_of(world.rank)
batches = (batch_of(own[at : at + 7]) for at in range(0, len(own), 7))
buckets = shuffle(world, batches, [float(n) for n in range(BUCKETS)], folder, SIZES, world.rank != 3)
assert buckets.numbers == sorted(buckets.numbers, reverse=True)
mine = Counter(item for _, bucket in world.node.share_out(buckets.numbers) for item in read(buckets, bucket))
arrived = world.combine(mine, lambda a, b: a + b)
assert arrived == Counter(item for rank in range(world.size) for item in items_of(rank))

lossy = shuffle(world, [batch_of([(0, b"first"), (1, b"second")])], [1.0, 0.0], folder / "lossy", SIZES)
if world.is_first:
    path, whole = lossy.spills[0].path, {bucket: sorted(read(lossy, bucket)) for bucket in lossy.numbers}
    written = path.read_bytes()
    damaged = [
        *(written[:end] for end in range(len(written))),
        *(flipped(written, bit) for bit in range(8 * len(written))),
    ]
    for content in damaged:
        path.write_bytes(content)
        with suppress(LostWorkError):
            assert {bucket: sorted(read(lossy, bucket)) for bucket in lossy.numbers} == whole
    path.unlink()
    with pytest.raises(LostWorkError, match="not as it was written"):
        lossy.rows(0)

notes = []
mailbox = Mailbox(world, notes.append)
mailbox.post((world.rank, bytes(100_000)))
mailbox.deliver_all()
assert sorted(notes) == [(rank, bytes(100_000)) for rank in range(world.size) if world.is_first]

assert world.allgather(world.rank) == list(range(world.size))
for root in range(world.size):
    assert world.once(lambda: world.rank, by=root) == root
    assert world.gather(world.rank, root) == list(range(world.size)) * (world.rank == root)

for count, readers in [(0, 1), (1, 1), (200, 1), (1, world.size), (50, world.size), (50, min(2, world.size))]:
    with Scatter(world, ((world.rank, n) for n in range(count * (world.rank + 1))), readers) as scatter:
        items = list(scatter)
    wanted = [(rank, n) for rank in range(readers) for n in range(count * (rank + 1))]
    assert sorted(world.combine(items, lambda a, b: a + b)) == wanted
world.once(lambda: print(arrived.total()))
