"""Handing out streams of work from the ranks that read them, to whichever rank asks for more."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, Self, TypeVar, cast

from mpi4py import MPI

from mpirna.parallel.world import World

T = TypeVar("T")

REQUEST, ITEM = 1, 2
READ_AHEAD = 8


class Scatter(Generic[T]):
    """The first `readers` ranks each read their own `source`, and the others' is never read.

    Iterating gives a rank its own items, and then those that other readers have left. Readers work too,
    and serve the others whenever they wait, until the `with` block ends. A rank that takes no part gets nothing.
    """

    def __init__(self, world: World, source: Iterator[T], readers: int = 1, takes_part: bool = True) -> None:
        self._world, self._readers, self._takes_part = world, readers, takes_part
        self._read_next = lambda: next(source, None)
        # A reader feeds every rank, so it is not held to the core that this rank may be bound to.
        self._reader = ThreadPoolExecutor(1, initializer=os.sched_setaffinity, initargs=(0, world.node.cores))
        is_reader = world.rank < readers
        self._upcoming = deque(self._reader.submit(self._read_next) for _ in range(READ_AHEAD if is_reader else 0))
        self._askers_left = world.size - 1 if is_reader else 0
        self._sends: list[MPI.Request] = []
        self._stopped = False

    def __enter__(self) -> Self:
        self._world.monitor.callbacks.append(self._serve)
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if not error:
            self._world.wait_until(lambda: not self._askers_left and not self._sends)
            self._reader.shutdown()
            self._world.barrier()  # Or the next scatter's requests could reach this one.
        self._world.monitor.callbacks.remove(self._serve)

    def __iter__(self) -> Iterator[T]:
        rank = self._world.rank
        for reader in ((rank + step) % self._readers for step in range(self._readers)):
            while (item := self._take() if reader == rank else self._ask(reader)) is not None:
                yield item

    def stop(self) -> None:
        """End the streams for all ranks. Items that were handed out before still arrive."""
        self._stopped = True

    def _ask(self, reader: int) -> T | None:
        comm = self._world.comm
        self._world.finish_transfer(comm.isend((self._stopped, self._takes_part), reader, REQUEST))
        self._world.wait_for_peers(lambda: comm.Iprobe(reader, ITEM))
        return cast(T | None, self._world.finish_receiving(reader, ITEM))

    def _take(self) -> T | None:
        self._world.wait_until(lambda: self._upcoming[0].done())
        return self._pop() if self._takes_part else None

    def _pop(self) -> T | None:
        if self._stopped:
            return None
        self._upcoming.append(self._reader.submit(self._read_next))
        return self._upcoming.popleft().result()

    def _serve(self) -> bool:
        comm, asker = self._world.comm, MPI.Status()
        while self._askers_left and self._upcoming[0].done() and comm.Iprobe(tag=REQUEST):
            has_stopped, takes_part = comm.recv(tag=REQUEST, status=asker)
            self._stopped |= has_stopped
            item = self._pop() if takes_part else None
            self._sends.append(comm.isend(item, asker.source, ITEM))
            self._askers_left -= item is None
        self._sends = [send for send in self._sends if not send.Test()]
        return bool(self._sends)
