"""A trace as if no tasks overlapped on a rank."""

from dataclasses import replace

from mpirna.report.overlap import with_share_of_time
from mpirna.report.trace import Task


def without_overlap(tasks: list[Task]) -> list[Task]:
    """The tasks with their own length and CPU time."""
    own = (
        replace(task, end=task.start + seconds, cpu=task.cpu * (seconds / (task.end - task.start) if seconds else 1))
        for task, seconds in with_share_of_time(sorted(tasks, key=lambda task: task.start))
    )
    return sorted(own, key=lambda task: task.start)
