"""A trace as if no tasks overlapped on a rank."""

from dataclasses import replace

from mpirna.report.overlap import with_share_of_time
from mpirna.report.trace import Task


def without_overlap(tasks: list[Task]) -> list[Task]:
    """Return the tasks in the order of their starts, each with only its share of its rank's wall and CPU time."""
    shortened = []
    for task, seconds in with_share_of_time(sorted(tasks, key=lambda task: task.start)):
        share = seconds / (task.end - task.start) if seconds else 1
        shortened.append(replace(task, end=task.start + seconds, cpu=task.cpu * share))
    return sorted(shortened, key=lambda task: task.start)
