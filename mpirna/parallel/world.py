"""The ranks of a job and their nodes, and how they all end when one fails.

The protocol for a failure:

1. A rank that has an error calls `World.agree_on_failure`, which sends an empty notice to every rank.
2. Each other rank sees the notice in `Monitor.check`, at the latest when it next waits. It raises PeerFailedError,
   and then calls `agree_on_failure` too, but sends no notices.
3. All ranks choose the speaker, which is the lowest rank that has an error other than PeerFailedError. If some rank
   does not join in within FAILURE_PATIENCE_SECONDS, each rank that has such an error is a speaker.
4. Each rank cleans up and calls `World.exit_together`, where the speaker explains the error.
5. All ranks learn the speaker's exit status, and exit with it. If this step or step 3 ran out of time, they call
   MPI_Abort instead. The other ranks first give the speaker time to print its message.

A lost node cannot take part in a collective, so the notices of a NodeLostError have a tag that says so. The ranks then
skip the collectives of steps 3 and 5. They leave time for the message, kill Open MPI's launcher, and exit.
"""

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
"""How long a rank waits for the others at each step of a failure."""
MESSAGE_SECONDS = 2
"""The time that an error message gets to reach the user before the MPI launcher is killed."""
COUNTERS = 16
"""The number of counters that the ranks of a node share."""
_COUNTER_BYTES = 8
_SHARE_OUT_COUNTER = 0
_FAILURE_TAG = 0
_NODE_LOST_TAG = 1


class NodeLostError(MpirnaError):
    """A node can no longer be reached, so the ranks cannot all agree on this failure."""


class Node(Ranks):
    """The ranks that share memory and scratch."""

    def __init__(self, comm: MPI.Intracomm, monitor: Monitor) -> None:
        super().__init__(comm, monitor)
        window_bytes = _COUNTER_BYTES * COUNTERS if self.is_first else 0
        self._counters = MPI.Win.Allocate_shared(window_bytes, _COUNTER_BYTES, comm=comm)
        cores_by_rank = comm.allgather(os.sched_getaffinity(0))
        self.cores = frozenset[int]().union(*cores_by_rank)
        """The cores that any of the node's ranks may use."""

    def share_out(self, tasks: Sequence[T], takes_part: bool = True) -> Iterator[tuple[int, T]]:
        """Return an iterator of (index, task), which gives each task to whichever rank asks first.

        All ranks of the node must pass the same list, and exhaust the iterator.
        """
        self.reset_counter(_SHARE_OUT_COUNTER)
        return self._draw_tasks(tasks) if takes_part else iter(())

    def _draw_tasks(self, tasks: Sequence[T]) -> Iterator[tuple[int, T]]:
        while (index := self.draw(_SHARE_OUT_COUNTER)) < len(tasks):
            self.monitor.check()
            yield index, tasks[index]

    def reset_counter(self, counter: int) -> None:
        """Set one of the shared counters to zero. Collective."""
        self.barrier()
        if self.is_first:
            self._fetch_and_apply(MPI.REPLACE, 0, counter)
        self.barrier()

    def draw(self, counter: int) -> int:
        """Return the counter's next number, which no other rank of the node gets. The first is zero."""
        return self._fetch_and_apply(MPI.SUM, 1, counter)

    def _fetch_and_apply(self, operation: MPI.Op, operand: int, counter: int) -> int:
        """Change a counter atomically, and return the value that it had before."""
        before = np.zeros(1, np.int64)
        self._counters.Lock(0, MPI.LOCK_SHARED)
        self._counters.Fetch_and_op(np.array([operand], np.int64), before, 0, counter, operation)
        self._counters.Unlock(0)
        return int(before[0])


class World(Ranks):
    """All ranks of the job."""

    def __init__(self, ranks_per_node: int = 0) -> None:
        """Group the ranks by node.

        `ranks_per_node` cuts real nodes into smaller ones, so that one machine can test several.
        """
        super().__init__(MPI.COMM_WORLD.Dup(), Monitor())
        machine = self.comm.Split_type(MPI.COMM_TYPE_SHARED, self.rank)
        node_size = ranks_per_node or machine.size
        node = MPI.Intracomm(machine).Split(machine.rank // node_size)
        self.node = Node(MPI.Intracomm(node), self.monitor)
        self._speaker: int | None = None
        self._agreed = False
        self._has_lost_node = False
        self._become(self.comm)

    def _become(self, comm: MPI.Intracomm) -> None:
        """Make this object stand for the ranks of `comm`, and work out their nodes. Collective."""
        self.comm = comm
        self.rank = comm.rank
        self.size = comm.size
        leaders_comm = MPI.Intracomm(comm.Split(int(self.node.is_first)))
        self.leaders = Ranks(leaders_comm, self.monitor)
        """The first ranks of all nodes. It has this meaning only on a node's first rank."""
        leader_of_this_node = self.node.comm.bcast(self.rank)
        ranks_by_leader: dict[int, list[int]] = {}
        for rank, leader in enumerate(comm.allgather(leader_of_this_node)):
            ranks_by_leader.setdefault(leader, []).append(rank)
        self.nodes = list(ranks_by_leader.values())
        """The ranks of each node."""
        self.node_number = next(number for number, ranks in enumerate(self.nodes) if self.rank in ranks)

    @contextmanager
    def as_team(self, team: int) -> Iterator[None]:
        """Within the block, narrow the world to the nodes that name the same team. Collective.

        A failure still reaches all ranks.
        """
        whole_world = dict(vars(self))
        self.barrier()
        self._become(MPI.Intracomm(self.comm.Split(team)))
        try:
            yield
            self.leaders.comm.Free()
            self.comm.Free()
        finally:
            vars(self).update(whole_world)

    def agree_on_failure(self, error: BaseException) -> None:
        """Stop every rank, and settle which one explains the failure. A second call does nothing."""
        if self._speaker is not None:
            return
        failed_here = not isinstance(error, PeerFailedError)
        comm = self.monitor.comm
        self._has_lost_node = isinstance(error, NodeLostError) or comm.Iprobe(tag=_NODE_LOST_TAG)
        if failed_here:
            tag = _NODE_LOST_TAG if self._has_lost_node else _FAILURE_TAG
            self._notices_sent = [comm.Isend(b"", rank, tag) for rank in range(self.size)]
        # No rank has the number `size`, so a rank that offers it is never the speaker.
        candidate = np.array([self.rank if failed_here else self.size])
        lowest = np.array([self.size])
        self._agreed = not self._has_lost_node and _completes_in_time(comm.Iallreduce(candidate, lowest, MPI.MIN))
        self._speaker = int(lowest[0] if self._agreed else candidate[0])

    def exit_together(self, error: BaseException, status: int, explain: Callable[[], None]) -> NoReturn:
        """End this process after a failure. Only the speaker calls `explain`, and its `status` is the job's."""
        self.agree_on_failure(error)
        is_speaker = self._speaker == self.rank
        if is_speaker:
            explain()
        sys.stdout.flush()
        sys.stderr.flush()
        if self._has_lost_node:
            # After MPI_Abort, Open MPI's launcher would wait for the lost node until TCP gives up.
            time.sleep(MESSAGE_SECONDS)
            kill_open_mpi_launcher()
            os._exit(status)
        offered_status = np.array([status if is_speaker else 1])
        agreed_status = np.array([1])
        all_have_status = self._agreed and _completes_in_time(
            self.monitor.comm.Iallreduce(offered_status, agreed_status, MPI.MAX)
        )
        if not all_have_status:
            if not is_speaker:
                # The abort must not cut off the speaker's message.
                time.sleep(FAILURE_PATIENCE_SECONDS)
            self.comm.Abort(status)
        # MPI_Finalize could wait for ever on the collective that the failure interrupted.
        os._exit(int(agreed_status[0]))


def _completes_in_time(request: MPI.Request) -> bool:
    """Wait for a request for at most FAILURE_PATIENCE_SECONDS, and tell whether it has completed."""
    deadline = time.monotonic() + FAILURE_PATIENCE_SECONDS
    while not request.Test():
        if time.monotonic() > deadline:
            return False
        time.sleep(LONGEST_SLEEP)
    return True


def library_version() -> str:
    """Return the name and version of the MPI library, without the details of its build."""
    first_line = MPI.Get_library_version().strip("\0").splitlines()[0]
    return first_line.split(", package")[0]
