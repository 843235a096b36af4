"""Tasks that overlap on a rank share its core, and the trace gives each of them the whole time."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from mpirna.report.trace import Task


def with_own_seconds(tasks: Iterable[Task]) -> Iterator[tuple[Task, float]]:
    """Each moment is split evenly among the tasks under way on its rank. They come in the order of their starts."""
    ranks = defaultdict[int, _Clock](_Clock)
    for number, task in enumerate(tasks):
        clock = ranks[task.rank]
        yield from clock.run_until(task.start)
        heapq.heappush(clock.under_way, (task.end, number, clock.own_time, task))
    for clock in ranks.values():
        yield from clock.run_until(math.inf)


class _Clock:
    """Its own time runs slower while tasks overlap."""

    def __init__(self) -> None:
        self.under_way: list[tuple[float, int, float, Task]] = []
        self._now = self.own_time = 0.0

    def run_until(self, moment: float) -> Iterator[tuple[Task, float]]:
        """With the tasks that end by then."""
        while self.under_way and self._now <= moment:
            until = min(self.under_way[0][0], moment)
            self._now, self.own_time = until, self.own_time + (until - self._now) / len(self.under_way)
            if self.under_way[0][0] > moment:
                break
            _, _, began, task = heapq.heappop(self.under_way)
            yield task, self.own_time - began
        self._now = moment
