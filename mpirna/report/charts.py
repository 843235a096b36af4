"""The geometry of charts. Positions are shares of the plot's width from the left, and of its height from below."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mpirna.formats.arrays import Floats, Mask

# The colours are Okabe and Ito's, which the colour-blind can tell apart.
BLUE = "#0072b2"
SKY = "#56b4e9"
ORANGE = "#e69f00"
GREEN = "#009e73"
PINK = "#cc79a7"
RED = "#d55e00"
GREY = "#aab1b9"

MAX_LABELS = 24
MAX_COLUMNS = 1000
MAX_LABEL_LENGTH = 15
_LETTERS_ACROSS = 54
"""How many letters fit side by side under a plot."""
_MAX_COLUMNS_WITH_GAPS = 4 * MAX_LABELS
_MAX_COLUMN_WIDTH = 0.16
_AXIS_STEPS = 5
"""An axis has about this many steps, or fewer."""


class Mark(NamedTuple):
    """A box, or a dot if it has no size. `tip` is shown when the pointer is over it."""

    x: float
    y: float
    colour: str
    tip: str
    width: float = 0
    height: float = 0


class Line(NamedTuple):
    """A line through points. `tip` is shown when the pointer is over it."""

    xs: Floats
    ys: Floats
    colour: str
    tip: str

    def points(self, width: float, height: float) -> str:
        """Return the points for an SVG polyline in a plot of this size."""
        return " ".join(f"{width * x:.1f},{height * (1 - y):.1f}" for x, y in zip(self.xs, self.ys, strict=True))


@dataclass
class Chart:
    """All that the template needs to draw one chart. A tick is a position and a label."""

    title: str
    marks: list[Mark]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    x_title: str = ""
    legend: Mapping[str, str] = field(default_factory=dict)
    """Colours by name."""
    lines: list[Line] = field(default_factory=list)

    @property
    def has_slanted_labels(self) -> bool:
        """Whether the labels of the x axis are too wide to stand side by side."""
        widest = max((len(label) + 2 for _, label in self.x_ticks), default=0)
        return len(self.x_ticks) * widest > _LETTERS_ACROSS


def linear_axis(highest: float, style: str) -> tuple[float, list[tuple[float, str]]]:
    """Return the end and the ticks of an axis from zero to a round number. `style` is the values' format."""
    min_step = 1 if style.endswith(".0f") else 0.01
    rough_step = max(highest / _AXIS_STEPS, min_step)
    power = 10.0 ** math.floor(math.log10(rough_step))
    # The margins of a thousandth keep a rounding error from giving a larger step, or one step more.
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough_step * 0.999)
    steps = max(1, math.ceil(highest / step - 1e-3))
    ticks = [(number / steps, _tick_text(number * step, style)) for number in range(steps + 1)]
    return steps * step, ticks


def columns(
    title: str, labels: Sequence[str], layers: Mapping[str, tuple[Floats, Sequence[str]]], style: str, x_title: str = ""
) -> Chart:
    """Return a chart of stacked columns. Of more than MAX_COLUMNS, an evenly spaced subset is shown.

    Each layer has a height and a colour for every label, and lies on the layers before it.
    """
    heights = np.nan_to_num([values for values, _ in layers.values()])
    bottoms = heights.cumsum(axis=0) - heights
    top, y_ticks = linear_axis(heights.sum(axis=0).max(), style)
    shown = np.unique(np.linspace(0, len(labels) - 1, MAX_COLUMNS).round().astype(int)).tolist()
    spacing = 1 / len(shown)
    width = spacing if len(shown) > _MAX_COLUMNS_WITH_GAPS else min(0.8 * spacing, _MAX_COLUMN_WIDTH)
    marks = []
    for layer, (name, (_, colours)) in enumerate(layers.items()):
        for slot, column in enumerate(shown):
            height = heights[layer, column]
            if height:
                left = (slot + 0.5) * spacing - width / 2
                tip = f"{labels[column]}: {height:{style}} {name.lower()}"
                marks.append(Mark(left, bottoms[layer, column] / top, colours[column], tip, width, height / top))
    x_ticks: list[tuple[float, str]] = []
    if len(labels) <= MAX_LABELS:
        x_ticks = [((slot + 0.5) * spacing, short(label)) for slot, label in enumerate(labels)]
    legend: dict[str, str] = {}
    if len(layers) > 1:
        legend = {name: colours[0] for name, (_, colours) in layers.items()}
    return Chart(title, marks, x_ticks, y_ticks, x_title, legend)


def scatter(title: str, names: Sequence[str], reads: Floats, values: Floats, flagged: Mask, style: str) -> Chart:
    """Return a chart of the samples' values against their reads, on a logarithmic axis. Flagged samples lie on top."""
    known = np.flatnonzero(~np.isnan(reads + values))
    powers = np.log10(np.maximum(reads, 1))
    lowest_power = math.floor(powers[known].min())
    decades = max(1, math.ceil(powers[known].max()) - lowest_power)
    top, y_ticks = linear_axis(values[known].max(), style)
    marks = []
    for index in sorted(known.tolist(), key=lambda index: bool(flagged[index])):
        x = (powers[index] - lowest_power) / decades
        colour = RED if flagged[index] else BLUE
        marks.append(Mark(x, values[index] / top, colour, f"{names[index]}: {values[index]:{style}}"))
    legend = {"Flagged": RED} if flagged[known].any() else {}
    return Chart(title, marks, _logarithmic_ticks(lowest_power, decades), y_ticks, "Reads", legend)


def curves(title: str, lines: Sequence[Line], style: str, x_title: str, legend: Mapping[str, str]) -> Chart:
    """Return a chart of the lines, which are given in their own units and not as shares of the plot."""
    right = max(line.xs.max() for line in lines)
    rounded, ticks = linear_axis(right, ",.0f")
    # The plot ends with the data and not at the round number, so the ticks beyond that are dropped.
    x_ticks = [(share * rounded / right, label) for share, label in ticks if share * rounded <= 1.01 * right]
    top, y_ticks = linear_axis(max(line.ys.max() for line in lines), style)
    scaled = [line._replace(xs=line.xs / right, ys=line.ys / top) for line in lines]
    return Chart(title, [], x_ticks, y_ticks, x_title, legend, scaled)


def rank_plot(title: str, points: Sequence[Sequence[int]], cells: float) -> Chart:
    """Return a chart of barcodes' molecules by their rank, on logarithmic axes. A point is (rank, molecules)."""
    x_decades, y_decades = (max(1, math.ceil(math.log10(max(values)))) for values in zip(*points, strict=True))
    marks = [
        Mark(
            math.log10(rank) / x_decades,
            math.log10(molecules) / y_decades,
            BLUE if rank <= cells else GREY,
            f"Barcode {rank:,}: {molecules:,} molecules",
        )
        for rank, molecules in points
    ]
    x_ticks = _logarithmic_ticks(0, x_decades)
    y_ticks = _logarithmic_ticks(0, y_decades)
    return Chart(title, marks, x_ticks, y_ticks, "Barcodes by rank", {"Cells": BLUE, "Empty": GREY})


def _logarithmic_ticks(lowest_power: int, decades: int) -> list[tuple[float, str]]:
    """Return a tick for each power of ten."""
    return [(decade / decades, _tick_text(10 ** (lowest_power + decade), ",.0f")) for decade in range(decades + 1)]


def _tick_text(value: float, style: str) -> str:
    """Return a short label, such as 20% or 5M."""
    if style.endswith("%"):
        return f"{100 * value:g}%"
    for unit, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= unit:
            return f"{value / unit:g}{letter}"
    return f"{value:g}"


def short(label: str) -> str:
    """Return the label cut to MAX_LABEL_LENGTH letters. Most of its end is kept, since names mostly differ there."""
    if len(label) <= MAX_LABEL_LENGTH:
        return label
    start = f"{label[:3]}…"
    return start + label[-(MAX_LABEL_LENGTH - len(start)) :]
