"""The speed of the network between nodes, as MPI uses it."""

import time

import numpy as np

from mpirna.parallel.world import World

_MESSAGE_BYTES = 16 << 20
_ROUNDS = 4


def bytes_per_second(world: World) -> dict[int, float]:
    """Between the first node and each other one, by that one's number."""
    leaders, message, speeds = world.leaders, np.ones(_MESSAGE_BYTES, np.uint8), {}
    for other in range(1, leaders.size if world.node.is_first else 0):
        times = []
        for _ in range(_ROUNDS if leaders.rank in (0, other) else 0):
            began, peer = time.perf_counter(), other - leaders.rank
            for is_sending in (leaders.is_first, not leaders.is_first):
                request = (leaders.comm.Isend if is_sending else leaders.comm.Irecv)(message, peer)
                # Without sleeps, which would count as the network's time.
                while not request.Test():
                    world.monitor.check()
            times.append(time.perf_counter() - began)
        speeds[other] = 2 * _MESSAGE_BYTES / min(times, default=1)
        leaders.barrier()
    return world.once(lambda: speeds)
