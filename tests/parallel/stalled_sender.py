"""Rank 0 starts a large message and falls silent, as when a link is cut. Rank 1 must still hear an alarm."""

import os
import sys
import time
from pathlib import Path

from mpirna.parallel.ranks import OBJECT_TAG
from mpirna.parallel.scatter import ITEM, Scatter
from mpirna.parallel.world import NodeLostError, World

way, heard = sys.argv[1], Path(sys.argv[2])
world = World()


def lose_node():
    time.sleep(0.5)
    raise NodeLostError


if world.is_first:
    world.barrier()
    sending = world.comm.isend(bytes(50 << 20), 1, ITEM if way == "scatter" else OBJECT_TAG)
    deadline = time.monotonic() + 20
    while not heard.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
else:
    try:
        if way == "scatter":
            world.barrier()
        world.monitor.in_background(lose_node)
        next(iter(Scatter(world, iter(())))) if way == "scatter" else world.once(bool)
    except NodeLostError:
        heard.touch()
os._exit(0)
