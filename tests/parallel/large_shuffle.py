"""Runs on two ranks. The second sends the first over 2 GiB that do not compress, all for one bucket."""

import random
import resource
import sys
import zlib
from pathlib import Path

from mpirna.parallel.shuffle import shuffle
from mpirna.parallel.world import World
from mpirna.runtime.limits import Limits

BLOCKS = 2200
noise = random.Random(1).randbytes(Limits.block_bytes)


def blocks():
    return (b"%d" % number + noise for number in range(BLOCKS))


world = World(ranks_per_node=1)
sent = ((0, block) for block in (() if world.is_first else blocks()))
buckets = shuffle(world, sent, [1.0], Path(sys.argv[1], str(world.rank)), Limits.round_bytes)
arrived = sorted((len(block), zlib.crc32(block)) for own in buckets.numbers for block in buckets.drain(own))
peak = max(world.allgather(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10))
if world.is_first:
    assert arrived == sorted((len(block), zlib.crc32(block)) for block in blocks())
    print(sum(size for size, _ in arrived), peak)
