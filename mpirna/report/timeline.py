"""What the ranks did, and when."""

import heapq
import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

import numpy as np

from mpirna.formats.arrays import Floats
from mpirna.report.charts import BLUE, GREEN, GREY, ORANGE, PINK, SKY, Chart, Mark, evenly_spaced, linear_axis
from mpirna.report.overlap import with_share_of_time
from mpirna.report.trace import Task

SLICES = 600
MAX_ROWS = 64
MAX_LABELLED_ROWS = 12
SLOWEST_SHOWN = 10
GROUPS = {
    "Checks, indexes and tables": (GREY, ""),
    "First pass or reads": (SKY, "sort reads, pass 1, align first reads, glimpse alignments"),
    "Alignment": (BLUE, "pass 2, align, preprocess, read alignments, join mates, regroup samples"),
    "Preparation": (
        ORANGE,
        "plan regions, shuffle 1, duplicates, split, prepare, shuffle 2, recalibration table, recalibrate",
    ),
    "BAM files": (PINK, "shuffle BAM, sort BAM, join BAM"),
    "Calling or counting": (
        GREEN,
        "call, filter, joint genotyping, strandedness, gather fragments, count, RNA metrics, count alleles, "
        "count barcodes, correct barcodes, collapse UMIs, match features, call cells, fit transcripts, "
        "estimate transcripts, bootstrap, count junctions, write tracks",
    ),
}
"""The colour of each group of tasks, and their stages. A stage that is not listed belongs to the first group."""
_GROUP_OF = {stage: number for number, (_, stages) in enumerate(GROUPS.values()) for stage in stages.split(", ")}
_UNITS = {"Hours": 3600, "Minutes": 60, "Seconds": 1}


def timeline(tasks: Iterable[Task], ranks: int) -> Chart:
    """Return a chart with a row for each rank, or for MAX_ROWS of them. It passes over `tasks` twice.

    Each slice of a rank's time has the colour of what filled most of it, or none if the rank mostly waited.
    """
    end = max((task.end for task in tasks), default=1)
    unit = next((name for name, seconds in _UNITS.items() if end > 3 * seconds), "Seconds")
    top, x_ticks = linear_axis(end / _UNITS[unit], "g")
    shown = evenly_spaced(ranks, MAX_ROWS)
    filled = _filled_slices(tasks, shown, top * _UNITS[unit])

    names = list(GROUPS)
    row_height = 1 / len(shown)
    marks = []
    for row, rank in enumerate(shown):
        is_busy = filled[rank].sum(axis=0) >= 0.5
        # A slice in which the rank mostly waited gets -1.
        group_of_slice = np.where(is_busy, filled[rank].argmax(axis=0), -1)
        bottom = 1 - (row + 0.9) * row_height
        left = 0.0
        for group, slices in groupby(group_of_slice.tolist()):
            width = len(list(slices)) / SLICES
            if group >= 0:
                name = names[group]
                colour, _ = GROUPS[name]
                marks.append(Mark(left, bottom, colour, f"Rank {rank}: {name}", width, 0.8 * row_height))
            left += width

    y_ticks = [(1 - (row + 0.5) * row_height, f"Rank {rank}") for row, rank in enumerate(shown)]
    rows_per_label = math.ceil(len(shown) / MAX_LABELLED_ROWS)
    used_colours = {mark.colour for mark in marks}
    legend = {name: colour for name, (colour, _) in GROUPS.items() if colour in used_colours}
    title = "What each rank did" if len(shown) == ranks else f"What {len(shown)} of the {ranks:,} ranks did"
    return Chart(title, marks, x_ticks, y_ticks[::rows_per_label], unit, legend)


def _filled_slices(tasks: Iterable[Task], ranks: Iterable[int], axis_seconds: float) -> dict[int, Floats]:
    """Return for each of these ranks how much of each slice its tasks fill, with a row for each group."""
    filled: dict[int, Floats] = {rank: np.zeros((len(GROUPS), SLICES)) for rank in ranks}
    for task in tasks:
        if task.rank not in filled:
            continue
        start = SLICES * task.start / axis_seconds
        stop = SLICES * task.end / axis_seconds
        slices = filled[task.rank][_GROUP_OF.get(task.stage, 0)]
        for index in range(int(start), min(SLICES, int(stop) + 1)):
            slices[index] += min(stop, index + 1) - max(start, index)
    return filled


def stage_seconds(tasks: Iterable[Task]) -> list[tuple[str, int, float, float]]:
    """Return the costliest stages in order, each with its number of tasks, their seconds in all, and the longest's."""
    totals: dict[str, tuple[int, float, float]] = {}
    for task, seconds in with_share_of_time(tasks):
        count, total, longest = totals.get(task.stage, (0, 0.0, 0.0))
        totals[task.stage] = (count + 1, total + seconds, max(longest, seconds))
    rows = [(stage, count, total, longest) for stage, (count, total, longest) in totals.items()]
    return sorted(rows, key=lambda row: -row[2])[:SLOWEST_SHOWN]


def slowest_regions(tasks: Iterable[Task]) -> list[Task]:
    """Return the slowest calling tasks.

    Each is named by its deepest locus, since a shard with few reads can span chromosomes.
    """
    shards = (task for task in tasks if task.stage == "call" and task.size)
    slowest = heapq.nlargest(SLOWEST_SHOWN, shards, key=lambda task: task.end - task.start)
    return [replace(task, name=task.name.partition(", deepest at ")[2] or task.name) for task in slowest]
