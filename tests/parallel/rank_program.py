"""Runs under mpirun. Every rank checks what it got, and the first prints how many blocks arrived."""

import random
import sys
from collections import Counter
from pathlib import Path

import pytest

from mpirna.errors import LostWorkError
from mpirna.parallel.mailbox import Mailbox
from mpirna.parallel.scatter import Scatter
from mpirna.parallel.shuffle import shuffle
from mpirna.parallel.world import World

BUCKETS = 11


def blocks_of(rank):
    rng = random.Random(rank)
    return [(rng.randrange(BUCKETS), rng.randbytes(rng.choice([0, 3, 5000]))) for _ in range(30 * rank)]


world = World(ranks_per_node=2)
folder = Path(sys.argv[1], f"node{world.node_number}")
buckets = shuffle(world, blocks_of(world.rank), [float(n) for n in range(BUCKETS)], folder, round_bytes=1000)
assert buckets.numbers == sorted(buckets.numbers, reverse=True)
mine = Counter(
    (bucket, block) for _, bucket in world.node.share_out(buckets.numbers) for block in buckets.drain(bucket)
)
arrived = world.combine(mine, lambda a, b: a + b)
assert arrived == Counter(block for rank in range(world.size) for block in blocks_of(rank))
assert not list(folder.iterdir())

lossy = shuffle(world, [(0, b"block")], [1.0], folder, round_bytes=1000)
if world.is_first:
    (folder / "0").unlink()
    with pytest.raises(LostWorkError, match=f"{world.size} blocks of records were sent, but 0 received"):
        list(lossy.drain(0))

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
