"""Small notes from any rank to the first, at any time."""

from collections.abc import Callable
from typing import Generic, TypeVar, cast

from mpi4py import MPI

from mpirna.parallel.world import World

T = TypeVar("T")

NOTE = 3
"""The tag."""


class Mailbox(Generic[T]):
    """The first rank takes in notes whenever it waits."""

    def __init__(self, world: World, receive: Callable[[T], None]) -> None:
        self._world, self._receive = world, receive
        self._comm, self._is_first = world.comm, world.is_first  # The world may become a team.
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
        """Returns when the first rank has every note. Collective."""
        sent = sum(self._world.allgather(len(self._sends)))
        self._world.once(lambda: self._world.wait_until(lambda: self._received == sent))

    def close(self) -> None:
        if self._is_first:
            self._world.monitor.callbacks.remove(self._poll)

    def _poll(self) -> bool:
        while message := self._comm.improbe(tag=NOTE):
            self._arriving.append(message.irecv())
        while self._arriving and (answer := self._arriving[0].test())[0]:
            del self._arriving[0]
            self._receive(cast(T, answer[1]))
            self._received += 1
        return False
