"""The geometry of charts. Positions are shares of the plot's width from the left, and of its height from below."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mpirna.formats.arrays import Floats, Mask

# Okabe and Ito's, which the colour-blind can tell apart.
BLUE, SKY, ORANGE, GREEN, PINK, RED, GREY = "#0072b2", "#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#aab1b9"
MAX_LABELS, MAX_COLUMNS, LONGEST_LABEL = 24, 1000, 15
_LETTERS_ACROSS = 54


class Mark(NamedTuple):
    """A box, or without a size a dot."""

    x: float
    y: float
    colour: str
    tip: str
    width: float = 0
    height: float = 0


class Line(NamedTuple):
    xs: Floats
    ys: Floats
    colour: str
    tip: str

    def points(self, width: float, height: float) -> str:
        return " ".join(f"{width * x:.1f},{height * (1 - y):.1f}" for x, y in zip(self.xs, self.ys, strict=True))


@dataclass
class Chart:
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
        return len(self.x_ticks) * max((len(label) + 2 for _, label in self.x_ticks), default=0) > _LETTERS_ACROSS


def linear_axis(highest: float, style: str) -> tuple[float, list[tuple[float, str]]]:
    """From zero to a round number, which it returns with the ticks."""
    rough = max(highest / 5, 1 if style.endswith(".0f") else 0.01)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.999)
    steps = max(1, math.ceil(highest / step - 1e-3))
    return steps * step, [(n / steps, _tick_text(n * step, style)) for n in range(steps + 1)]


def columns(
    title: str, labels: Sequence[str], layers: Mapping[str, tuple[Floats, Sequence[str]]], style: str, x_title: str = ""
) -> Chart:
    """Each layer has a height and a colour for every label, and lies on the layers before it."""
    heights = np.nan_to_num([values for values, _ in layers.values()])
    top, y_ticks = linear_axis(heights.sum(axis=0).max(), style)
    shown = np.unique(np.linspace(0, len(labels) - 1, MAX_COLUMNS).round().astype(int)).tolist()
    room, bottoms = 1 / len(shown), heights.cumsum(axis=0) - heights
    width = room if len(shown) > 4 * MAX_LABELS else min(0.8 * room, 0.16)
    marks = [
        Mark(
            (place + 0.5) * room - width / 2,
            bottoms[layer, n] / top,
            colours[n],
            f"{labels[n]}: {heights[layer, n]:{style}} {name.lower()}",
            width,
            heights[layer, n] / top,
        )
        for layer, (name, (_, colours)) in enumerate(layers.items())
        for place, n in enumerate(shown)
        if heights[layer, n]
    ]
    x_ticks = [((n + 0.5) * room, short(label)) for n, label in enumerate(labels) if len(labels) <= MAX_LABELS]
    legend = {name: colours[0] for name, (_, colours) in layers.items() if len(layers) > 1}
    return Chart(title, marks, x_ticks, y_ticks, x_title, legend)


def scatter(title: str, names: Sequence[str], reads: Floats, values: Floats, flagged: Mask, style: str) -> Chart:
    """Against the samples' reads, on a logarithmic axis. Flagged samples lie on top."""
    known = np.flatnonzero(~np.isnan(reads + values))
    powers = np.log10(np.maximum(reads, 1))
    low = math.floor(powers[known].min())
    span = max(1, math.ceil(powers[known].max()) - low)
    top, y_ticks = linear_axis(values[known].max(), style)
    marks = [
        Mark((powers[n] - low) / span, values[n] / top, RED if flagged[n] else BLUE, f"{names[n]}: {values[n]:{style}}")
        for n in sorted(known.tolist(), key=lambda n: bool(flagged[n]))
    ]
    x_ticks = [(n / span, _tick_text(10 ** (low + n), ",.0f")) for n in range(span + 1)]
    return Chart(title, marks, x_ticks, y_ticks, "Reads", {"Flagged": RED} if flagged[known].any() else {})


def curves(title: str, lines: Sequence[Line], style: str, x_title: str, legend: Mapping[str, str]) -> Chart:
    """The `lines` have their own values, not yet shares of the plot."""
    right = max(line.xs.max() for line in lines)
    rounded, ticks = linear_axis(right, ",.0f")
    x_ticks = [(at * rounded / right, label) for at, label in ticks if at * rounded <= 1.01 * right]
    top, y_ticks = linear_axis(max(line.ys.max() for line in lines), style)
    scaled = [line._replace(xs=line.xs / right, ys=line.ys / top) for line in lines]
    return Chart(title, [], x_ticks, y_ticks, x_title, legend, scaled)


def rank_plot(title: str, points: Sequence[Sequence[int]], cells: float) -> Chart:
    """Barcodes' molecules by their rank, on logarithmic axes."""
    spans = [max(1, math.ceil(math.log10(max(own)))) for own in zip(*points, strict=True)]
    marks = [
        Mark(
            math.log10(rank) / spans[0],
            math.log10(molecules) / spans[1],
            BLUE if rank <= cells else GREY,
            f"Barcode {rank:,}: {molecules:,} molecules",
        )
        for rank, molecules in points
    ]
    x_ticks, y_ticks = ([(n / span, _tick_text(10**n, ",.0f")) for n in range(span + 1)] for span in spans)
    return Chart(title, marks, x_ticks, y_ticks, "Barcodes by rank", {"Cells": BLUE, "Empty": GREY})


def _tick_text(value: float, style: str) -> str:
    if style.endswith("%"):
        return f"{100 * value:g}%"
    unit, letter = next(
        ((unit, letter) for unit, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if value >= unit), (1, "")
    )
    return f"{value / unit:g}{letter}"


def short(label: str) -> str:
    """Names mostly differ at their end."""
    return label if len(label) <= LONGEST_LABEL else f"{label[:3]}…{label[4 - LONGEST_LABEL :]}"
