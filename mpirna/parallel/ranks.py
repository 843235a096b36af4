"""A group of ranks: the one way to wait, and collectives that a failure can interrupt."""

import operator
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar, cast

from mpi4py import MPI

T = TypeVar("T")

SHORTEST_SLEEP, LONGEST_SLEEP = 5e-5, 0.01
OBJECT_TAG = 0
SHORTEST_SPARE_SECONDS = 0.03


Condition = Callable[[], object]
Waits = Iterator[Condition]
"""Work that yields each condition that it has to wait for."""


def do_nothing() -> None:
    pass


class PeerFailedError(Exception):
    """Another rank has failed, and will say why."""


class Monitor:
    """What a rank looks after while it waits: other ranks' failures, its own threads, and its callbacks."""

    def __init__(self) -> None:
        self.comm = MPI.COMM_WORLD.Dup()
        self.callbacks: list[Callable[[], bool]] = []
        """What other ranks need from this one while it waits. Each says whether a transfer is under way."""
        self.spare_time: Callable[[], object] = do_nothing
        """Polled while this rank has nothing to do but wait for others."""
        self._background: list[Future[Any]] = []

    def in_background(self, work: Callable[[], T]) -> Future[T]:
        self._background.append(ThreadPoolExecutor(1).submit(work))
        return self._background[-1]

    def check(self) -> None:
        if self.comm.Iprobe():
            raise PeerFailedError
        for future in [future for future in self._background if future.done()]:
            self._background.remove(future)
            future.result()


class Ranks:
    """Some ranks that act together. Every one of them must call the same methods in the same order."""

    def __init__(self, comm: MPI.Intracomm, monitor: Monitor) -> None:
        self.comm = comm
        self.rank, self.size = comm.rank, comm.size
        self.monitor = monitor

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def wait_until(self, condition: Condition, is_transferring: bool = False) -> None:
        """Sleep until `condition` holds. Blocking MPI calls would spin, and would miss a peer's failure.

        Sleeps grow with the wait, except during a transfer, which advances only while MPI is polled.
        """
        started = time.monotonic()
        while True:
            self.monitor.check()
            transfers = [callback() for callback in list(self.monitor.callbacks)]
            if condition():
                return
            pause = 0 if any(transfers) or is_transferring else min((time.monotonic() - started) / 20, LONGEST_SLEEP)
            time.sleep(max(pause, SHORTEST_SLEEP))

    def wait_through(self, work: Waits) -> None:
        for condition in work:
            self.wait_until(condition)

    def wait_for(self, work: Callable[[], T]) -> T:
        """Long work of this rank, during which it still hears of failures."""
        future = self.monitor.in_background(work)
        self.wait_until(future.done)
        return future.result()

    def pause(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.wait_until(lambda: time.monotonic() > end)

    def wait_for_peers(self, condition: Condition) -> None:
        """For a wait that leaves this rank's core idle."""
        spare_from = time.monotonic() + SHORTEST_SPARE_SECONDS

        def holds() -> bool:
            if condition():
                return True
            if time.monotonic() > spare_from:
                self.monitor.spare_time()
            return False

        self.wait_until(holds)

    def finish_transfer(self, request: MPI.Request) -> None:
        self.wait_until(request.Test, is_transferring=True)

    def finish_receiving(self, rank: int, tag: int) -> Any:
        """An object that a probe has seen. Only its start may have come, and the rest never will over a cut link."""
        request, received = self.comm.mprobe(rank, tag).irecv(), None

        def has_come() -> bool:
            nonlocal received
            is_whole, received = request.test()
            return is_whole

        self.wait_until(has_come, is_transferring=True)
        return received

    def barrier(self) -> None:
        self.wait_for_peers(self.comm.Ibarrier().Test)

    def allgather(self, value: T) -> list[T]:
        return self.combine([value], operator.add)

    def gather(self, value: T, to: int = 0) -> list[T]:
        """Every rank's value on one rank, and nothing on the others."""
        self.barrier()
        if self.rank == to:
            return [value if rank == to else self._receive(rank) for rank in range(self.size)]
        self._send(value, to)
        return []

    def combine(self, value: T, merge: Callable[[T, T], T]) -> T:
        """All ranks' values merged in rank order, on every rank."""
        return self._broadcast(self.reduce(value, merge), 0)

    def reduce(self, value: T, merge: Callable[[T, T], T]) -> T:
        """Return the same on the first rank, and only a part of it on the others. No rank holds all values at once."""
        self.barrier()
        parent, children = self._tree(0)
        for child in children:
            value = merge(value, self._receive(child))
        if parent is not None:
            self._send(value, parent)
        return value

    def once(self, work: Callable[[], T], by: int = 0) -> T:
        """One rank does `work`, and all get its result."""
        result = work() if self.rank == by else None
        self.barrier()
        return cast(T, self._broadcast(result, by))

    # mpi4py's collectives on objects block, so a rank inside one would never hear that a peer has failed.

    def _broadcast(self, value: T, root: int) -> T:
        parent, children = self._tree(root)
        if parent is not None:
            value = self._receive(parent)
        for child in reversed(children):
            self._send(value, child)
        return value

    def _tree(self, root: int) -> tuple[int | None, list[int]]:
        """This rank's parent and children in a binomial tree."""
        place = (self.rank - root) % self.size
        span = place & -place or self.size
        steps = (1 << bit for bit in range(self.size.bit_length()))
        children = [(self.rank + step) % self.size for step in steps if step < min(span, self.size - place)]
        return (self.rank - span) % self.size if place else None, children

    def _send(self, value: object, rank: int) -> None:
        self.finish_transfer(self.comm.isend(value, rank, OBJECT_TAG))

    def _receive(self, rank: int) -> Any:
        self.wait_until(lambda: self.comm.Iprobe(rank, OBJECT_TAG))
        return self.finish_receiving(rank, OBJECT_TAG)
