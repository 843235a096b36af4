"""Tasks that overlap on a rank share its core, and the trace gives each of them the whole time."""

from dataclasses import replace

import numpy as np

from mpirna.report.trace import Task


def without_overlap(tasks: list[Task]) -> list[Task]:
    """The tasks with their own length and CPU time: each moment is split evenly among those under way on the rank."""
    own = []
    for rank in sorted({task.rank for task in tasks}):
        of_rank = [task for task in tasks if task.rank == rank]
        starts, ends = np.sort([[task.start, task.end] for task in of_rank], axis=0).T
        moments = np.union1d(starts, ends)
        under_way = np.searchsorted(starts, moments[:-1], "right") - np.searchsorted(ends, moments[:-1], "right")
        own_clock = np.append(0, np.cumsum(np.diff(moments) / np.maximum(under_way, 1)))
        for task in of_rank:
            first, last = np.interp([task.start, task.end], moments, own_clock)
            share = (last - first) / (task.end - task.start) if task.end > task.start else 1
            own.append(replace(task, end=task.start + last - first, cpu=task.cpu * share))
    return sorted(own, key=lambda task: task.start)
