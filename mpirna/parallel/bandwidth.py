"""The speed of the network between nodes, as MPI uses it."""

import time

import numpy as np
from numpy.typing import NDArray

from mpirna.parallel.world import World

_MESSAGE_BYTES = 16 << 20
_ROUNDS = 4


def bytes_per_second(world: World) -> dict[int, float]:
    """Return the speed between the first node and each other node, by the other's number. Collective."""
    leaders = world.leaders
    message = np.ones(_MESSAGE_BYTES, np.uint8)
    speeds: dict[int, float] = {}
    if world.node.is_first:
        for other in range(1, leaders.size):
            times: list[float] = []
            if leaders.rank in (0, other):
                peer = other if leaders.is_first else 0
                times = [_time_round_trip(world, message, peer) for _ in range(_ROUNDS)]
            speeds[other] = 2 * _MESSAGE_BYTES / min(times, default=1)
            leaders.barrier()
    return world.once(lambda: speeds)


def _time_round_trip(world: World, message: NDArray[np.uint8], peer: int) -> float:
    """Return the seconds that the message takes from the first node to the other one and back."""
    leaders = world.leaders
    began = time.perf_counter()
    for is_sending in (leaders.is_first, not leaders.is_first):
        start_transfer = leaders.comm.Isend if is_sending else leaders.comm.Irecv
        request = start_transfer(message, peer)
        # This wait has no sleeps, which would count as the network's time.
        while not request.Test():
            world.monitor.check()
    return time.perf_counter() - began
