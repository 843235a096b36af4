"""Noticing a node that can no longer be reached, for which MPI would wait for ever."""

import threading

from mpi4py import MPI

from mpirna.parallel.world import NodeLostError, World

_BEATS = 20


class Watchdog:
    """The nodes' first ranks form a ring. Each sends beats to the next, from a thread, since its rank may be busy."""

    def __init__(self, world: World, patience_seconds: float) -> None:
        self._stop, self._seconds = threading.Event(), patience_seconds
        self._watching = None
        if world.node.is_first and len(world.nodes) > 1 and MPI.Query_thread() == MPI.THREAD_MULTIPLE:
            comm = world.leaders.comm.Dup()
            names = comm.allgather(MPI.Get_processor_name())
            self._watching = world.monitor.in_background(lambda: self._watch(comm, names[comm.rank - 1]))

    def stop(self) -> None:
        self._stop.set()
        if self._watching:
            self._watching.exception()

    def _watch(self, comm: MPI.Intracomm, neighbour: str) -> None:
        # Beats are counted, not seconds, so that a job that was suspended does not find its peers late.
        missed, sent = 0, MPI.REQUEST_NULL
        while not self._stop.wait(self._seconds / _BEATS):
            if sent.Test():
                sent = comm.Isend(b"", (comm.rank + 1) % comm.size)
            missed += 1
            # Some libraries see a message only at the second look.
            while comm.Iprobe() or comm.Iprobe():
                comm.Recv(bytearray())
                missed = 0
            if missed > _BEATS:
                raise NodeLostError(
                    f"node {neighbour} has not answered for {self._seconds:.0f} s. It is down, or the network is. "
                    "The same command goes on from where this run stopped."
                )
