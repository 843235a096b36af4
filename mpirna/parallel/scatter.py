"""Handing out a stream of work from the first rank, to whichever rank asks for more."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar, cast

from mpi4py import MPI

from mpirna.parallel.world import World

T = TypeVar("T")

REQUEST, ITEM = 1, 2
READ_AHEAD = 8


class Scatter(Generic[T]):
    """Iterating gives this rank's share of the first rank's `source`. The others' `source` is never read.

    The first rank works too, so while a rank is busy with an item it must wait through `wait_until`.
    """

    def __init__(self, world: World, source: Iterator[T]) -> None:
        self._world = world
        self._read_next = lambda: next(source, None)
        # The reader feeds every rank, so it is not held to the core that this rank may be bound to.
        self._reader = ThreadPoolExecutor(1, initializer=os.sched_setaffinity, initargs=(0, world.node.cores))
        self._upcoming = deque(self._reader.submit(self._read_next) for _ in range(READ_AHEAD * world.is_first))
        self._askers_left = (world.size - 1) * world.is_first
        self._sends: list[MPI.Request] = []
        self._stopped = False

    def __iter__(self) -> Iterator[T]:
        while (item := self._take() if self._world.is_first else self._ask()) is not None:
            yield item
        self.wait_until(lambda: not self._askers_left and not self._sends)
        self._reader.shutdown()

    def stop(self) -> None:
        """End the stream for all ranks. Items that were handed out before still arrive."""
        self._stopped = True

    def wait_until(self, condition: Callable[[], object]) -> None:
        def serve_and_look() -> object:
            self._serve()
            return condition()

        self._world.wait_until(serve_and_look, is_transferring=lambda: self._sends)

    def _ask(self) -> T | None:
        comm = self._world.comm
        comm.send(self._stopped, 0, REQUEST)
        self.wait_until(lambda: comm.Iprobe(0, ITEM))
        return cast(T | None, comm.recv(source=0, tag=ITEM))

    def _take(self) -> T | None:
        self.wait_until(lambda: self._upcoming[0].done())
        return self._pop()

    def _pop(self) -> T | None:
        if self._stopped:
            return None
        self._upcoming.append(self._reader.submit(self._read_next))
        return self._upcoming.popleft().result()

    def _serve(self) -> None:
        comm, asker = self._world.comm, MPI.Status()
        while self._askers_left and self._upcoming[0].done() and comm.Iprobe(tag=REQUEST):
            self._stopped |= comm.recv(tag=REQUEST, status=asker)
            item = self._pop()
            self._sends.append(comm.isend(item, asker.source, ITEM))
            self._askers_left -= item is None
        self._sends = [send for send in self._sends if not send.Test()]
