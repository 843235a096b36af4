"""What the ranks did, and when."""

import heapq
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

import numpy as np

from mpirna.report.charts import BLUE, GREEN, GREY, ORANGE, PINK, SKY, Chart, Mark, linear_axis
from mpirna.report.overlap import with_own_seconds
from mpirna.report.trace import Task

SLICES, MAX_ROWS, MAX_LABELLED_ROWS, SLOWEST_SHOWN = 600, 64, 12, 10
GROUPS = {
    "Checks, indexes and tables": (GREY, ""),
    "First pass or reads": (SKY, "pass 1, align first reads, glimpse alignments"),
    "Alignment": (BLUE, "pass 2, align, preprocess, read alignments, join mates"),
    "Preparation": (
        ORANGE,
        "plan regions, shuffle 1, duplicates, split, prepare, shuffle 2, recalibration table, recalibrate",
    ),
    "BAM files": (PINK, "shuffle BAM, sort BAM, join BAM"),
    "Calling or counting": (
        GREEN,
        "call, filter, joint genotyping, strandedness, gather fragments, count, RNA metrics, count alleles",
    ),
}
_GROUP_OF = {stage: number for number, (_, stages) in enumerate(GROUPS.values()) for stage in stages.split(", ")}
_UNITS = {"Hours": 3600, "Minutes": 60, "Seconds": 1}


def timeline(tasks: Iterable[Task], ranks: int) -> Chart:
    """Each slice of a rank's time has the colour of what filled most of it, or none if the rank mostly waited."""
    end = max((task.end for task in tasks), default=1)
    unit = next((name for name, seconds in _UNITS.items() if end > 3 * seconds), "Seconds")
    top, x_ticks = linear_axis(end / _UNITS[unit], "g")
    shown = np.unique(np.linspace(0, ranks - 1, MAX_ROWS).round().astype(int)).tolist()
    filled = {rank: np.zeros((len(GROUPS), SLICES)) for rank in shown}
    for task in (task for task in tasks if task.rank in filled):
        start, stop = (SLICES * seconds / (top * _UNITS[unit]) for seconds in (task.start, task.end))
        own = filled[task.rank][_GROUP_OF.get(task.stage, 0)]
        for place in range(int(start), min(SLICES, int(stop) + 1)):
            own[place] += min(stop, place + 1) - max(start, place)
    names, marks, row = list(GROUPS), [], 1 / len(shown)
    for place, rank in enumerate(shown):
        at, own = 0.0, filled[rank]
        for group, run in groupby(np.where(own.sum(axis=0) >= 0.5, own.argmax(axis=0), -1).tolist()):
            width, name = len(list(run)) / SLICES, names[group]
            if group >= 0:
                marks.append(
                    Mark(at, 1 - (place + 0.9) * row, GROUPS[name][0], f"Rank {rank}: {name}", width, 0.8 * row)
                )
            at += width
    y_ticks = [(1 - (place + 0.5) * row, f"Rank {rank}") for place, rank in enumerate(shown)]
    legend = {name: colour for name, (colour, _) in GROUPS.items() if any(mark.colour == colour for mark in marks)}
    title = "What each rank did" if len(shown) == ranks else f"What {len(shown)} of the {ranks:,} ranks did"
    return Chart(title, marks, x_ticks, y_ticks[:: -(-len(shown) // MAX_LABELLED_ROWS)], unit, legend)


def stage_seconds(tasks: Iterable[Task]) -> list[tuple[str, int, float, float]]:
    """Each stage with its number of tasks, their sum and the longest, the costliest first."""
    totals: dict[str, tuple[int, float, float]] = {}
    for task, own in with_own_seconds(tasks):
        count, seconds, longest = totals.get(task.stage, (0, 0.0, 0.0))
        totals[task.stage] = count + 1, seconds + own, max(longest, own)
    rows = ((stage, *own) for stage, own in totals.items())
    return sorted(rows, key=lambda row: -row[2])[:SLOWEST_SHOWN]


def slowest_regions(tasks: Iterable[Task]) -> list[Task]:
    """Named by their deepest places, since a shard with few reads can span chromosomes."""
    shards = (task for task in tasks if task.stage == "call" and task.size)
    slowest = heapq.nlargest(SLOWEST_SHOWN, shards, key=lambda task: task.end - task.start)
    return [replace(task, name=task.name.partition(", deepest at ")[2] or task.name) for task in slowest]
