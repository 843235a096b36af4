"""Noticing a node that can no longer be reached, for which MPI would wait for ever.

The protocol:

1. The nodes' first ranks form a ring. Each watches from a thread, since the rank itself may be busy.
2. The thread wakes `_BEATS` times in each `patience_seconds`. It sends a beat, which is an empty message, to the next
   node, unless its last beat is still being sent.
3. It then takes in all beats that have come from the previous node.
4. If it has woken more than `_BEATS` times in a row without finding a beat, it raises NodeLostError. The rank meets
   that error when it next waits, and the failure goes on as `mpirna.parallel.world` describes.
"""

import threading

from mpi4py import MPI

from mpirna.parallel.world import NodeLostError, World

_BEATS = 20


class Watchdog:
    """The watch on the previous node. It does nothing on a single node, or if MPI does not support threads."""

    def __init__(self, world: World, patience_seconds: float) -> None:
        self._stop = threading.Event()
        self._patience_seconds = patience_seconds
        self._watching = None
        if world.node.is_first and len(world.nodes) > 1 and MPI.Query_thread() == MPI.THREAD_MULTIPLE:
            comm = world.leaders.comm.Dup()
            names = comm.allgather(MPI.Get_processor_name())
            self._watching = world.monitor.in_background(lambda: self._watch(comm, names[comm.rank - 1]))

    def stop(self) -> None:
        """End the thread and wait for it, without raising any error that it had."""
        self._stop.set()
        if self._watching:
            self._watching.exception()

    def _watch(self, comm: MPI.Intracomm, neighbour: str) -> None:
        # Beats are counted, not seconds, so that a job that was suspended does not find its peers late.
        missed = 0
        last_beat = MPI.REQUEST_NULL
        while not self._stop.wait(self._patience_seconds / _BEATS):
            if last_beat.Test():
                last_beat = comm.Isend(b"", (comm.rank + 1) % comm.size)
            missed += 1
            # Some libraries see a message only at the second look.
            while comm.Iprobe() or comm.Iprobe():
                comm.Recv(bytearray())
                missed = 0
            if missed > _BEATS:
                raise NodeLostError(
                    f"node {neighbour} has not answered for {self._patience_seconds:.0f} s. "
                    "It is down, or the network is. The same command goes on from where this run stopped."
                )
