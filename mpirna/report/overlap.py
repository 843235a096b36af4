"""Tasks that overlap on a rank share its core, and the trace gives each of them the whole time."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from mpirna.report.trace import Task


def with_share_of_time(tasks: Iterable[Task]) -> Iterator[tuple[Task, float]]:
    """Yield each task with its share of its rank's time. `tasks` must be in the order of their starts.

    Each moment is split evenly among the tasks under way on the rank.
    """
    clocks = defaultdict[int, _Clock](_Clock)
    for number, task in enumerate(tasks):
        clock = clocks[task.rank]
        yield from clock.run_until(task.start)
        heapq.heappush(clock.under_way, (task.end, number, clock.seconds_per_task, task))
    for clock in clocks.values():
        yield from clock.run_until(math.inf)


class _Clock:
    """The clock of one rank, which also keeps a time that runs slower while tasks overlap."""

    def __init__(self) -> None:
        self.under_way: list[tuple[float, int, float, Task]] = []
        """A heap of tasks, each as (its end, a number that breaks ties, `seconds_per_task` at its start, the task)."""
        self.seconds_per_task = 0.0
        """The share of the time so far that a task would have, had it been under way whenever any was."""
        self._now = 0.0

    def run_until(self, moment: float) -> Iterator[tuple[Task, float]]:
        """Advance to that moment, and yield the tasks that end by then, each with its seconds."""
        while self.under_way and self._now <= moment:
            next_end = self.under_way[0][0]
            until = min(next_end, moment)
            self.seconds_per_task += (until - self._now) / len(self.under_way)
            self._now = until
            if next_end > moment:
                break
            _, _, seconds_at_start, task = heapq.heappop(self.under_way)
            yield task, self.seconds_per_task - seconds_at_start
        self._now = moment
