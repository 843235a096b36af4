"""Work that a rank does on the side: it starts programs and reaps them, and issues no collective.

The protocol of the backlog:

1. All ranks of a node call `Backlog.add` with the same batch of tasks. The batch gets one of the node's shared
   counters, which is set to zero.
2. A rank that has spare time, and no task running, draws a number from the counter of the oldest batch that may have
   tasks left. The number is the index of its task. A number past the end tells it that all have been taken.
3. The task runs as `SideWork`, so it advances whenever the rank waits.
4. When the results are needed, all ranks call `Backlog.finish`. Each goes on taking tasks until the batch has none
   left and its last task of that batch is done. The ranks of all nodes then meet at a barrier.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

from mpirna.parallel.ranks import Condition, Waits, do_nothing
from mpirna.parallel.world import COUNTERS, World


class SideWork:
    """Work that advances from one of its conditions to the next whenever this rank waits for anything."""

    def __init__(self, work: Waits, world: World) -> None:
        self._work = work
        self._callbacks = world.monitor.callbacks
        self._awaited: Condition | None = lambda: True
        self._is_advancing = False
        self._callbacks.append(self._advance)
        self._advance()

    def is_done(self) -> bool:
        return self._awaited is None

    def _advance(self) -> bool:
        """Run the work up to its first condition that does not hold. Return False, as it is not a transfer."""
        # The work may itself wait, which calls this method again.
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
    """Tasks that were added together, with the shared counter that hands them out."""

    tasks: Sequence[Callable[[], Waits]]
    counter: int
    taken: int = 0
    """How many numbers the node's ranks had drawn when this rank last drew one."""


class Backlog:
    """Tasks that a node's ranks take, oldest first, whenever they would wait for other ranks."""

    def __init__(self, world: World) -> None:
        self.takes_part = True
        """Whether this rank takes tasks. One on each node must."""
        self.before_tasks: Callable[[], object] = do_nothing
        """A function that is polled in spare time until the first tasks come."""
        self._world = world
        self._batch_numbers = count()
        self._batches: dict[str, _Batch] = {}
        self._current: SideWork | None = None
        self._working_on = ""
        world.monitor.spare_time = self._take_next

    def add(self, name: str, tasks: Sequence[Callable[[], Waits]]) -> None:
        """Add a batch of tasks under a name. All ranks of a node must pass the same tasks."""
        # Counter 0 is kept for Node.share_out.
        counter = 1 + next(self._batch_numbers) % (COUNTERS - 1)
        self._world.node.reset_counter(counter)
        self._batches[name] = _Batch(tasks, counter)
        self.before_tasks = do_nothing

    def finish(self, name: str, show: Callable[[float], None]) -> None:
        """Work until the tasks of that name are done on all nodes. `show` gets the share that was begun. Collective."""
        batch = self._batches[name]

        def is_finished_here() -> bool:
            show(min(1, batch.taken / (len(batch.tasks) + 1)))
            self._take_next()
            has_tasks_left = self.takes_part and batch.taken < len(batch.tasks)
            if has_tasks_left:
                return False
            return self._working_on != name or self.is_idle()

        self._world.wait_until(is_finished_here)
        del self._batches[name]
        self._world.barrier()

    def is_idle(self) -> bool:
        """Tell whether this rank has no task running."""
        return self._current is None or self._current.is_done()

    def _take_next(self) -> None:
        """Start the oldest task that no rank has taken, if this rank takes part and is idle."""
        if self.takes_part:
            self.before_tasks()
        for name, batch in self._batches.items():
            if self.takes_part and self.is_idle() and batch.taken < len(batch.tasks):
                index = self._world.node.draw(batch.counter)
                batch.taken = index + 1
                if index < len(batch.tasks):
                    self._current = SideWork(batch.tasks[index](), self._world)
                    self._working_on = name
                    return
