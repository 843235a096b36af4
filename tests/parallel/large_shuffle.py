"""Runs on two ranks. The second sends the first over 2 GiB that do not compress, all for one bucket."""

import random
import resource
import sys
import zlib
from pathlib import Path

import numpy as np

from mpirna.formats.spill import Items
from mpirna.parallel.shuffle import shuffle
from mpirna.parallel.world import World
from mpirna.runtime.limits import Limits

BLOCKS = 2200
noise = np.frombuffer(random.Random(1).randbytes(Limits.block_bytes), np.uint8)


def block(number):
    row = np.array([number]).view(np.uint8)[None]
    return Items(np.zeros(1, np.int64), row, noise + np.uint8(number % 256), np.array([0, len(noise)]))


world = World(ranks_per_node=1)
sent = map(block, range(0 if world.is_first else BLOCKS))
buckets = shuffle(world, sent, [1.0], Path(sys.argv[1], str(world.rank)), Limits())
arrived = sorted((bytes(rows), zlib.crc32(data)) for own in buckets.numbers for rows, data in buckets.read(own, 1))
peak = max(world.allgather(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10))
if world.is_first:
    assert arrived == sorted((own.rows.tobytes(), zlib.crc32(own.data)) for own in map(block, range(BLOCKS)))
    print(len(arrived) * len(noise), peak)
