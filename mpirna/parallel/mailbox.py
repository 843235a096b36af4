"""Small notes from any rank to the first, at any time.

The protocol:

1. A rank posts a note by starting to send it, and does not wait. The first rank hands its notes straight to `receive`.
2. Whenever the first rank waits, it starts to receive all notes that have begun to arrive. It hands the whole ones to
   `receive`, in the order in which they began to arrive.
3. In `deliver_all` the ranks add up how many notes they have sent, and wait until the first has received that many.
"""

from collections.abc import Callable
from typing import Generic, TypeVar, cast

from mpi4py import MPI

from mpirna.parallel.world import World

T = TypeVar("T")

NOTE = 3
"""The MPI tag of a note."""


class Mailbox(Generic[T]):
    """A channel for notes to the first rank, which calls `receive` with each."""

    def __init__(self, world: World, receive: Callable[[T], None]) -> None:
        self._world = world
        self._receive = receive
        # The world may become a team, which changes these two, so they are kept as they are for the whole job.
        self._comm = world.comm
        self._is_first = world.is_first
        self._sends: list[MPI.Request] = []
        self._received = 0
        self._arriving: list[MPI.Request] = []
        if world.is_first:
            world.monitor.callbacks.append(self._poll)

    def post(self, note: T) -> None:
        if self._is_first:
            self._receive(note)
        else:
            self._sends.append(self._comm.isend(note, 0, NOTE))

    def deliver_all(self) -> None:
        """Wait until the first rank has every note. Collective."""
        sent = sum(self._world.allgather(len(self._sends)))
        self._world.once(lambda: self._world.wait_until(lambda: self._received == sent))

    def close(self) -> None:
        if self._is_first:
            self._world.monitor.callbacks.remove(self._poll)

    def _poll(self) -> bool:
        """Take in the notes that have come. Return False, as notes are too small to count as a transfer."""
        while message := self._comm.improbe(tag=NOTE):
            self._arriving.append(message.irecv())
        while self._arriving:
            is_whole, note = self._arriving[0].test()
            if not is_whole:
                break
            del self._arriving[0]
            self._receive(cast(T, note))
            self._received += 1
        return False
