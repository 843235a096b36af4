"""Work that a rank does on the side: it starts programs and reaps them, and issues no collective."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from mpirna.parallel.world import COUNTERS, World

Steps = Iterator[Callable[[], object]]
"""A piece of work that yields each condition that it has to wait for."""


class Errand:
    """Steps that advance whenever this rank waits, for whatever it may be."""

    def __init__(self, steps: Steps, world: World) -> None:
        self._steps, self._chores = steps, world.alarms.chores
        self._awaited: Callable[[], object] | None = lambda: True
        self._is_stepping = False
        self._chores.append(self._advance)
        self._advance()

    def is_done(self) -> bool:
        return self._awaited is None

    def _advance(self) -> bool:
        # A step may itself wait.
        if not self.is_done() and not self._is_stepping:
            self._is_stepping = True
            while self._awaited is not None and self._awaited():
                self._awaited = next(self._steps, None)
            self._is_stepping = False
            if self.is_done():
                self._chores.remove(self._advance)
        return False


@dataclass
class _Batch:
    tasks: Sequence[Callable[[], Steps]]
    counter: int
    taken: int = 0


class Backlog:
    """Tasks that a node's ranks take, oldest first, whenever they would wait for other ranks."""

    def __init__(self, world: World) -> None:
        self.takes_part = True
        """Whether this rank takes tasks. One on each node must."""
        self.before_tasks: Callable[[], object] = bool
        """Polled in spare time until the first tasks come."""
        self._world, self._numbers = world, count()
        self._batches: dict[str, _Batch] = {}
        self._errand: Errand | None = None
        self._working_on = ""
        world.alarms.spare_time = self._take_next

    def add(self, name: str, tasks: Sequence[Callable[[], Steps]]) -> None:
        """All ranks of a node pass the same tasks. Counter 0 is the node's own."""
        counter = 1 + next(self._numbers) % (COUNTERS - 1)
        self._world.node.reset_counter(counter)
        self._batches[name], self.before_tasks = _Batch(tasks, counter), bool

    def finish(self, name: str, show: Callable[[float], None]) -> None:
        """Returns when the tasks of that name are done on all nodes. `show` gets the share that was begun."""
        batch = self._batches[name]

        def is_through() -> bool:
            show(min(1, batch.taken / (len(batch.tasks) + 1)))
            self._take_next()
            is_left = self.takes_part and batch.taken < len(batch.tasks)
            return not is_left and not (self._working_on == name and not self.is_idle())

        self._world.wait_until(is_through)
        del self._batches[name]
        self._world.barrier()

    def is_idle(self) -> bool:
        return self._errand is None or self._errand.is_done()

    def _take_next(self) -> None:
        if self.takes_part:
            self.before_tasks()
        for name, batch in self._batches.items():
            if self.takes_part and self.is_idle() and batch.taken < len(batch.tasks):
                place = self._world.node.draw(batch.counter)
                batch.taken = place + 1
                if place < len(batch.tasks):
                    self._working_on, self._errand = name, Errand(batch.tasks[place](), self._world)
                    return
