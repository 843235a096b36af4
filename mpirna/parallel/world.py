"""The ranks of a job and their nodes, and how they all end when one fails."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn, TypeVar

import numpy as np
from mpi4py import MPI

from mpirna.errors import MpirnaError
from mpirna.parallel.environment import kill_open_mpi_launcher
from mpirna.parallel.ranks import LONGEST_SLEEP, Monitor, PeerFailedError, Ranks

T = TypeVar("T")

FAILURE_PATIENCE_SECONDS = 15
MESSAGE_SECONDS = 2
COUNTERS = 16
_NODE_LOST = 1
"""The tag of such a notice."""


class NodeLostError(MpirnaError):
    """The ranks cannot all agree on this failure."""


class Node(Ranks):
    """The ranks that share memory and scratch."""

    def __init__(self, comm: MPI.Intracomm, monitor: Monitor) -> None:
        super().__init__(comm, monitor)
        self._counters = MPI.Win.Allocate_shared(8 * COUNTERS if self.is_first else 0, 8, comm=comm)
        self.cores = frozenset[int]().union(*comm.allgather(os.sched_getaffinity(0)))
        """The cores that any of the node's ranks may use."""

    def share_out(self, tasks: Sequence[T], takes_part: bool = True) -> Iterator[tuple[int, T]]:
        """Each (place, task) to whichever rank asks first. All ranks pass the same list and exhaust it."""
        self.reset_counter(0)
        return self._drawn(tasks) if takes_part else iter(())

    def _drawn(self, tasks: Sequence[T]) -> Iterator[tuple[int, T]]:
        while (place := self.draw(0)) < len(tasks):
            self.monitor.check()
            yield place, tasks[place]

    def reset_counter(self, counter: int) -> None:
        self.barrier()
        if self.is_first:
            self._fetch_and(MPI.REPLACE, 0, counter)
        self.barrier()

    def draw(self, counter: int) -> int:
        """The next number, counting from zero, which no other rank of the node gets."""
        return self._fetch_and(MPI.SUM, 1, counter)

    def _fetch_and(self, operation: MPI.Op, operand: int, counter: int) -> int:
        before = np.zeros(1, np.int64)
        self._counters.Lock(0, MPI.LOCK_SHARED)
        self._counters.Fetch_and_op(np.array([operand], np.int64), before, 0, counter, operation)
        self._counters.Unlock(0)
        return int(before[0])


class World(Ranks):
    """All ranks of the job."""

    def __init__(self, ranks_per_node: int = 0) -> None:
        """`ranks_per_node` cuts real nodes into smaller ones, so that one machine can test several."""
        super().__init__(MPI.COMM_WORLD.Dup(), Monitor())
        machine = self.comm.Split_type(MPI.COMM_TYPE_SHARED, self.rank)
        node = MPI.Intracomm(machine).Split(machine.rank // (ranks_per_node or machine.size))
        self.node = Node(MPI.Intracomm(node), self.monitor)
        self._speaker: int | None = None
        self._agreed = self._has_lost_node = False
        self._become(self.comm)

    def _become(self, comm: MPI.Intracomm) -> None:
        self.comm, self.rank, self.size = comm, comm.rank, comm.size
        self.leaders = Ranks(MPI.Intracomm(comm.Split(int(self.node.is_first))), self.monitor)
        """On a node's first rank, the first ranks of all nodes."""
        members: dict[int, list[int]] = {}
        for rank, leader in enumerate(comm.allgather(self.node.comm.bcast(self.rank))):
            members.setdefault(leader, []).append(rank)
        self.nodes = list(members.values())
        self.node_number = next(number for number, ranks in enumerate(self.nodes) if self.rank in ranks)

    @contextmanager
    def as_team(self, team: int) -> Iterator[None]:
        """Within the block it is only the nodes that name the same team. A failure still reaches all ranks."""
        whole = dict(vars(self))
        self.barrier()
        self._become(MPI.Intracomm(self.comm.Split(team)))
        try:
            yield
            self.leaders.comm.Free()
            self.comm.Free()
        finally:
            vars(self).update(whole)

    def agree_on_failure(self, error: BaseException) -> None:
        """Stop every rank, and settle which one explains: the lowest with an error of its own."""
        if self._speaker is not None:
            return
        failed_here = not isinstance(error, PeerFailedError)
        comm = self.monitor.comm
        self._has_lost_node = isinstance(error, NodeLostError) or comm.Iprobe(tag=_NODE_LOST)
        tag = _NODE_LOST if self._has_lost_node else 0
        self._notices_sent = [comm.Isend(b"", rank, tag) for rank in range(self.size) if failed_here]
        mine, lowest = np.array([self.rank if failed_here else self.size]), np.array([self.size])
        self._agreed = not self._has_lost_node and _completes(comm.Iallreduce(mine, lowest, MPI.MIN))
        self._speaker = int(lowest[0] if self._agreed else mine[0])

    def exit_together(self, error: BaseException, status: int, explain: Callable[[], None]) -> NoReturn:
        self.agree_on_failure(error)
        if self._speaker == self.rank:
            explain()
        sys.stdout.flush()
        sys.stderr.flush()
        if self._has_lost_node:
            # After MPI_Abort, Open MPI's launcher would wait for the lost node until TCP gives up.
            time.sleep(MESSAGE_SECONDS)
            kill_open_mpi_launcher()
            os._exit(status)
        mine, agreed = np.array([status if self._speaker == self.rank else 1]), np.array([1])
        if not (self._agreed and _completes(self.monitor.comm.Iallreduce(mine, agreed, MPI.MAX))):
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
