"""The ranks of a job, their nodes, and the one way to wait."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NoReturn, TypeVar, cast

import numpy as np
from mpi4py import MPI

T = TypeVar("T")

SHORTEST_SLEEP, LONGEST_SLEEP = 5e-5, 0.01
FAILURE_PATIENCE_SECONDS = 15


class PeerFailedError(Exception):
    """Another rank has failed, and will say why."""


class Alarms:
    """What can interrupt a wait: another rank's failure, or that of this rank's background work."""

    def __init__(self) -> None:
        self.comm = MPI.COMM_WORLD.Dup()
        self._background: list[Future[Any]] = []

    def in_background(self, work: Callable[[], T]) -> Future[T]:
        self._background.append(ThreadPoolExecutor(1).submit(work))
        return self._background[-1]

    def check(self) -> None:
        if self.comm.Iprobe():
            raise PeerFailedError
        for future in self._background:
            if future.done():
                future.result()


class Ranks:
    """Some ranks that act together. Every one of them must call the same methods in the same order."""

    def __init__(self, comm: MPI.Intracomm, alarms: Alarms) -> None:
        self.comm = comm
        self.rank, self.size = comm.rank, comm.size
        self.alarms = alarms

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def wait_until(
        self, condition: Callable[[], object], is_transferring: Callable[[], object] = bool
    ) -> None:
        """Sleep until `condition` holds. Blocking MPI calls would spin, and would miss a peer's failure.

        Sleeps grow with the wait, except during a transfer, which advances only while MPI is polled.
        """
        started = time.monotonic()
        self.alarms.check()
        while not condition():
            pause = 0 if is_transferring() else min((time.monotonic() - started) / 20, LONGEST_SLEEP)
            time.sleep(max(pause, SHORTEST_SLEEP))
            self.alarms.check()

    def barrier(self) -> None:
        self.wait_until(self.comm.Ibarrier().Test)

    def allgather(self, value: T) -> list[T]:
        self.barrier()
        return self.comm.allgather(value)

    def gather(self, value: T, to: int = 0) -> list[T]:
        """Every rank's value on one rank, and nothing on the others."""
        self.barrier()
        return self.comm.gather(value, to) or []

    def combine(self, value: T, merge: Callable[[T, T], T]) -> T:
        """All ranks' values merged, on every rank. They merge in a tree, so no rank holds them all."""
        self.barrier()
        return cast(T, self.comm.allreduce(value, op=merge))

    def once(self, work: Callable[[], T], meanwhile: Callable[[], object] = bool, by: int = 0) -> T:
        """One rank does `work`, and all get its result. Till then the others poll `meanwhile`."""
        result = work() if self.rank == by else None
        arrived = self.comm.Ibarrier()

        def has_arrived() -> bool:
            if self.rank != by:
                meanwhile()
            return arrived.Test()

        self.wait_until(has_arrived)
        return cast(T, self.comm.bcast(result, by))


class Node(Ranks):
    """The ranks that share memory and scratch."""

    def __init__(self, comm: MPI.Intracomm, alarms: Alarms) -> None:
        super().__init__(comm, alarms)
        self._counter = MPI.Win.Allocate_shared(8 if self.is_first else 0, 8, comm=comm)
        if self.is_first:
            self._fetch_and(MPI.REPLACE, 0)
        self._queue_start = 0
        self.cores = frozenset[int]().union(*comm.allgather(os.sched_getaffinity(0)))
        """The cores that any of the node's ranks may use."""

    def share_out(self, tasks: Sequence[T]) -> Iterator[tuple[int, T]]:
        """Each (place, task) to whichever rank asks first. All ranks pass the same list and exhaust it."""
        self.barrier()
        start = self._queue_start
        # Every rank draws one number past the end.
        self._queue_start += len(tasks) + self.size
        return self._draw(tasks, start)

    def _draw(self, tasks: Sequence[T], start: int) -> Iterator[tuple[int, T]]:
        while (place := self._fetch_and(MPI.SUM, 1) - start) < len(tasks):
            self.alarms.check()
            yield place, tasks[place]

    def _fetch_and(self, operation: MPI.Op, operand: int) -> int:
        before = np.zeros(1, np.int64)
        self._counter.Lock(0, MPI.LOCK_SHARED)
        self._counter.Fetch_and_op(np.array([operand], np.int64), before, 0, op=operation)
        self._counter.Unlock(0)
        return int(before[0])


class World(Ranks):
    """All ranks of the job."""

    def __init__(self, ranks_per_node: int = 0) -> None:
        """`ranks_per_node` cuts real nodes into smaller ones, so that one machine can test several."""
        super().__init__(MPI.COMM_WORLD.Dup(), Alarms())
        machine = self.comm.Split_type(MPI.COMM_TYPE_SHARED, self.rank)
        node = MPI.Intracomm(machine).Split(machine.rank // (ranks_per_node or machine.size))
        self.node = Node(MPI.Intracomm(node), self.alarms)
        self.leaders = Ranks(MPI.Intracomm(self.comm.Split(int(self.node.is_first))), self.alarms)
        """On a node's first rank, the first ranks of all nodes."""
        self._speaker: int | None = None
        self._agreed = False
        members: dict[int, list[int]] = {}
        for rank, leader in enumerate(self.comm.allgather(self.node.comm.bcast(self.rank))):
            members.setdefault(leader, []).append(rank)
        self.nodes = list(members.values())
        self.node_number = next(number for number, ranks in enumerate(self.nodes) if self.rank in ranks)

    def agree_on_failure(self, error: BaseException) -> None:
        """Stop every rank, and settle which one explains: the lowest with an error of its own."""
        if self._speaker is not None:
            return
        failed_here = not isinstance(error, PeerFailedError)
        comm = self.alarms.comm
        self._alarms_sent = [comm.Isend(b"", rank) for rank in range(self.size) if failed_here]
        mine, lowest = np.array([self.rank if failed_here else self.size]), np.array([self.size])
        self._agreed = _completes(comm.Iallreduce(mine, lowest, MPI.MIN))
        self._speaker = int(lowest[0] if self._agreed else mine[0])

    def exit_together(self, error: BaseException, status: int, explain: Callable[[], None]) -> NoReturn:
        self.agree_on_failure(error)
        if self._speaker == self.rank:
            explain()
        sys.stdout.flush()
        sys.stderr.flush()
        mine, agreed = np.array([status if self._speaker == self.rank else 1]), np.array([1])
        if not (self._agreed and _completes(self.alarms.comm.Iallreduce(mine, agreed, MPI.MAX))):
            if self._speaker != self.rank:
                time.sleep(FAILURE_PATIENCE_SECONDS)  # for the message
            self.comm.Abort(status)
        # MPI_Finalize could wait for ever on the collective that the failure interrupted.
        os._exit(int(agreed[0]))


def _completes(request: MPI.Request) -> bool:
    deadline = time.monotonic() + FAILURE_PATIENCE_SECONDS
    while not request.Test():
        if time.monotonic() > deadline:
            return False
        time.sleep(LONGEST_SLEEP)
    return True


def library_version() -> str:
    return MPI.Get_library_version().strip("\0").splitlines()[0].split(", package")[0]
