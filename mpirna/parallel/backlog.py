"""Work that a rank does on the side: it starts programs and reaps them, and issues no collective."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

from mpirna.parallel.ranks import Condition, Waits, do_nothing
from mpirna.parallel.world import COUNTERS, World


class SideWork:
    """Work that goes on from one of its conditions to the next whenever this rank waits, for whatever it may be."""

    def __init__(self, work: Waits, world: World) -> None:
        self._work, self._callbacks = work, world.monitor.callbacks
        self._awaited: Condition | None = lambda: True
        self._is_advancing = False
        self._callbacks.append(self._advance)
        self._advance()

    def is_done(self) -> bool:
        return self._awaited is None

    def _advance(self) -> bool:
        # The work may itself wait.
        if not self.is_done() and not self._is_advancing:
            self._is_advancing = True
            while self._awaited is not None and self._awaited():
                self._awaited = next(self._work, None)
            self._is_advancing = False
            if self.is_done():
                self._callbacks.remove(self._advance)
        return False


@dataclass
class _Batch:
    tasks: Sequence[Callable[[], Waits]]
    counter: int
    taken: int = 0


class Backlog:
    """Tasks that a node's ranks take, oldest first, whenever they would wait for other ranks."""

    def __init__(self, world: World) -> None:
        self.takes_part = True
        """Whether this rank takes tasks. One on each node must."""
        self.before_tasks: Callable[[], object] = do_nothing
        """Polled in spare time until the first tasks come."""
        self._world, self._numbers = world, count()
        self._batches: dict[str, _Batch] = {}
        self._current: SideWork | None = None
        self._working_on = ""
        world.monitor.spare_time = self._take_next

    def add(self, name: str, tasks: Sequence[Callable[[], Waits]]) -> None:
        """All ranks of a node pass the same tasks. Counter 0 is the node's own."""
        counter = 1 + next(self._numbers) % (COUNTERS - 1)
        self._world.node.reset_counter(counter)
        self._batches[name], self.before_tasks = _Batch(tasks, counter), do_nothing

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
        return self._current is None or self._current.is_done()

    def _take_next(self) -> None:
        if self.takes_part:
            self.before_tasks()
        for name, batch in self._batches.items():
            if self.takes_part and self.is_idle() and batch.taken < len(batch.tasks):
                place = self._world.node.draw(batch.counter)
                batch.taken = place + 1
                if place < len(batch.tasks):
                    self._working_on, self._current = name, SideWork(batch.tasks[place](), self._world)
                    return
