"""A group of ranks: the one way to wait, and collectives that a failure can interrupt.

A blocking MPI call would spin, and would miss a peer's failure. So a rank waits in `Ranks.wait_until`, which repeats
these steps:

1. It raises an error if another rank has failed, or one of this rank's background threads has.
2. It runs the monitor's callbacks, which do what other ranks need from this one.
3. It returns if the condition holds.
4. It sleeps, and the sleeps grow with the wait. During a transfer they stay as short as can be, because a transfer
   advances only while MPI is polled.

`Ranks.wait_for_peers` adds to step 3: once the wait has lasted SHORTEST_SPARE_SECONDS, it calls the monitor's
`spare_time` each time that the condition does not hold.
"""

import operator
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar, cast

from mpi4py import MPI

T = TypeVar("T")

SHORTEST_SLEEP = 5e-5
LONGEST_SLEEP = 0.01
_WAIT_PER_SLEEP = 20
"""Between those limits, which are in seconds, a sleep is the time waited so far divided by this."""
OBJECT_TAG = 0
SHORTEST_SPARE_SECONDS = 0.03
"""A wait for other ranks counts as spare time once it has lasted this long."""


Condition = Callable[[], object]
Waits = Iterator[Condition]
"""Work that yields each condition that it has to wait for."""


def do_nothing() -> None:
    pass


class PeerFailedError(Exception):
    """Another rank has failed, and will say why."""


class Monitor:
    """What a rank looks after while it waits: other ranks' failures, its background threads, and its callbacks."""

    def __init__(self) -> None:
        self.comm = MPI.COMM_WORLD.Dup()
        """The communicator that is kept for failures."""
        self.callbacks: list[Callable[[], bool]] = []
        """What other ranks need from this one while it waits. Each returns whether a transfer is under way."""
        self.spare_time: Callable[[], object] = do_nothing
        """A function that is polled while this rank has nothing to do but wait for others."""
        self._background: list[Future[Any]] = []

    def in_background(self, work: Callable[[], T]) -> Future[T]:
        """Start `work` in a thread. If it fails, `check` raises its error."""
        self._background.append(ThreadPoolExecutor(1).submit(work))
        return self._background[-1]

    def check(self) -> None:
        """Raise PeerFailedError if another rank has failed, or the error of a background thread that has."""
        if self.comm.Iprobe():
            raise PeerFailedError
        finished = [future for future in self._background if future.done()]
        for future in finished:
            self._background.remove(future)
            future.result()


class Ranks:
    """Some ranks that act together. Every one of them must call the same collective methods in the same order."""

    def __init__(self, comm: MPI.Intracomm, monitor: Monitor) -> None:
        self.comm = comm
        self.rank = comm.rank
        self.size = comm.size
        self.monitor = monitor

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def wait_until(self, condition: Condition, is_transferring: bool = False) -> None:
        """Sleep until `condition` holds, by the steps at the top of this module."""
        started = time.monotonic()
        while True:
            self.monitor.check()
            # The list is copied because a callback may add or remove callbacks.
            transfers = [callback() for callback in list(self.monitor.callbacks)]
            if condition():
                return
            if any(transfers) or is_transferring:
                time.sleep(SHORTEST_SLEEP)
            else:
                waited = time.monotonic() - started
                pause = min(waited / _WAIT_PER_SLEEP, LONGEST_SLEEP)
                time.sleep(max(pause, SHORTEST_SLEEP))

    def wait_through(self, work: Waits) -> None:
        """Run `work` to its end, waiting for each condition that it yields."""
        for condition in work:
            self.wait_until(condition)

    def wait_for(self, work: Callable[[], T]) -> T:
        """Do long work in a thread, so that this rank still hears of failures, and return its result."""
        future = self.monitor.in_background(work)
        self.wait_until(future.done)
        return future.result()

    def pause(self, seconds: float) -> None:
        """Let some time pass, while still hearing of failures and serving other ranks."""
        end = time.monotonic() + seconds
        self.wait_until(lambda: time.monotonic() > end)

    def wait_for_peers(self, condition: Condition) -> None:
        """Wait until `condition` holds, and use the spare time. This is for waits that leave the rank's core idle."""
        spare_from = time.monotonic() + SHORTEST_SPARE_SECONDS

        def holds() -> bool:
            if condition():
                return True
            if time.monotonic() > spare_from:
                self.monitor.spare_time()
            return False

        self.wait_until(holds)

    def finish_transfer(self, request: MPI.Request) -> None:
        """Wait until a nonblocking MPI call has completed."""
        self.wait_until(request.Test, is_transferring=True)

    def finish_receiving(self, rank: int, tag: int) -> Any:
        """Receive an object that a probe has seen, and return it.

        This must not block: only the message's start may have come, and the rest never will over a cut link.
        """
        request = self.comm.mprobe(rank, tag).irecv()
        received: Any = None

        def has_come() -> bool:
            nonlocal received
            is_whole, received = request.test()
            return is_whole

        self.wait_until(has_come, is_transferring=True)
        return received

    def barrier(self) -> None:
        self.wait_for_peers(self.comm.Ibarrier().Test)

    def allgather(self, value: T) -> list[T]:
        """Return every rank's value, in rank order, on every rank."""
        return self.combine([value], operator.add)

    def gather(self, value: T, to: int = 0) -> list[T]:
        """Return every rank's value on the rank `to`, and an empty list on the others."""
        self.barrier()
        if self.rank == to:
            return [value if rank == to else self._receive(rank) for rank in range(self.size)]
        self._send(value, to)
        return []

    def combine(self, value: T, merge: Callable[[T, T], T]) -> T:
        """Merge all ranks' values in rank order, and return the result on every rank."""
        return self._broadcast(self.reduce(value, merge), 0)

    def reduce(self, value: T, merge: Callable[[T, T], T]) -> T:
        """Merge all ranks' values in rank order, and return the result on the first rank.

        The other ranks get only a part of it. No rank holds all values at once.
        """
        self.barrier()
        parent, children = self._tree(0)
        for child in children:
            value = merge(value, self._receive(child))
        if parent is not None:
            self._send(value, parent)
        return value

    def once(self, work: Callable[[], T], by: int = 0) -> T:
        """Do `work` on the rank `by` alone, and return its result on every rank."""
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
        """Return this rank's parent and children in a binomial tree. The root's parent is None."""
        distance_from_root = (self.rank - root) % self.size
        # A rank's subtree spans as many ranks as the lowest set bit of its distance says. The root's spans all.
        lowest_bit = distance_from_root & -distance_from_root
        span = lowest_bit or self.size
        subtree_size = min(span, self.size - distance_from_root)
        powers_of_two = (1 << bit for bit in range(self.size.bit_length()))
        children = [(self.rank + step) % self.size for step in powers_of_two if step < subtree_size]
        parent = (self.rank - span) % self.size if distance_from_root else None
        return parent, children

    def _send(self, value: object, rank: int) -> None:
        self.finish_transfer(self.comm.isend(value, rank, OBJECT_TAG))

    def _receive(self, rank: int) -> Any:
        self.wait_until(lambda: self.comm.Iprobe(rank, OBJECT_TAG))
        return self.finish_receiving(rank, OBJECT_TAG)
