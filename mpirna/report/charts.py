"""The geometry of charts. Positions are shares of the plot's width from the left, and of its height from below."""

import base64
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
GREY = "#aab1b9"
SHADES = ("#39444f", "#7f8b97", "#ccd2d8")
"""The parts of a stacked column get these, so that no colour of a sample stands for anything else."""

MAX_LABELS = 24
MAX_COLUMNS = 300
MAX_DOTS = 2000
MAX_LABEL_LENGTH = 15
_LETTERS_ACROSS = 54
"""How many letters fit side by side under a plot."""
_MAX_COLUMNS_WITH_GAPS = 4 * MAX_LABELS
_MAX_COLUMN_WIDTH = 0.16
_AXIS_STEPS = 5
"""An axis has about this many steps, or fewer."""
_ALL_CURVES_POINTS = 250_000
_MIN_CURVE_POINTS = 25
"""The page holds every sample's curve, so that any can be picked. With many samples, each gets fewer points."""


class Mark(NamedTuple):
    """A box, or a dot if it has no size. `tip` is shown when the pointer is over it."""

    x: float
    y: float
    colour: str
    tip: str
    width: float = 0
    height: float = 0
    sample: int | None = None
    """The sample whose colour it has."""
    is_outlier: bool = False


class Line(NamedTuple):
    """A line through points. `tip` is shown when the pointer is over it."""

    xs: Floats
    ys: Floats
    colour: str
    tip: str
    sample: int | None = None

    def points(self, width: float, height: float) -> str:
        """Return the points for an SVG polyline in a plot of this size."""
        return " ".join(f"{width * x:.1f},{height * (1 - y):.1f}" for x, y in zip(self.xs, self.ys, strict=True))


class OfSamples(NamedTuple):
    """What ties a chart's columns to samples."""

    key: str
    """The figure that the lowest layer shows."""
    order: list[int]
    """The sample of each column."""
    are_outliers: Mask
    """It has an entry for every sample of the run."""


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
    about: str = ""
    """What it shows, and what is usual."""
    for_script: dict[str, str] = field(default_factory=dict)
    """What the page's script needs to mark any sample in it, even one that is not drawn."""

    def place_samples(self, spots: Floats, key: str = "", are_columns: bool = False) -> None:
        """Take a row with the position of each sample, or with NaN. `key` names the figure that the chart shows."""
        # Zero stands for no position.
        numbers = np.nan_to_num(1 + 65_534 * spots.clip(0, 1)).round().astype("<u2")
        kind = "columns" if are_columns else "dots"
        self.for_script = {"kind": kind, "key": key, "places": base64.b64encode(numbers.tobytes()).decode()}

    def place_curves(self, xs: Floats, rows: Floats) -> None:
        """Take the positions across, and for each sample a row with its positions upwards, or with NaN."""
        point_count = max(_MIN_CURVE_POINTS, _ALL_CURVES_POINTS // len(rows))
        kept = evenly_spaced(len(xs), point_count)
        numbers = np.nan_to_num(1 + 254 * rows[:, kept].clip(0, 1)).round().astype(np.uint8)
        across = ",".join(f"{x:.4f}" for x in xs[kept])
        self.for_script = {"kind": "curves", "xs": across, "places": base64.b64encode(numbers.tobytes()).decode()}

    @property
    def has_slanted_labels(self) -> bool:
        """Whether the labels of the x axis are too wide to stand side by side."""
        widest = max((len(label) + 2 for _, label in self.x_ticks), default=0)
        return len(self.x_ticks) * widest > _LETTERS_ACROSS


def evenly_spaced(count: int, wanted: int) -> list[int]:
    """Return at most `wanted` of the indices below `count`, with the first and the last."""
    indices: list[int] = np.linspace(0, count - 1, min(count, wanted)).round().astype(int).tolist()
    return indices


def some_of(indices: Sequence[int], is_flagged: Mask, wanted: int) -> list[int]:
    """Return at most `wanted` of these samples. The flagged ones get up to half of the room, and come last."""
    flagged = [index for index in indices if is_flagged[index]]
    others = [index for index in indices if not is_flagged[index]]
    flagged = [flagged[place] for place in evenly_spaced(len(flagged), max(wanted // 2, wanted - len(others)))]
    return [others[place] for place in evenly_spaced(len(others), wanted - len(flagged))] + flagged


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
    title: str,
    labels: Sequence[str],
    layers: Mapping[str, tuple[Floats, Sequence[str]]],
    style: str,
    x_title: str = "",
    of_samples: OfSamples | None = None,
) -> Chart:
    """Return a chart of stacked columns. Of more than MAX_COLUMNS, an evenly spaced subset is shown.

    Each layer has a height and a colour for every label, and lies on the layers before it.
    """
    heights = np.nan_to_num([values for values, _ in layers.values()])
    bottoms = heights.cumsum(axis=0) - heights
    top, y_ticks = linear_axis(heights.sum(axis=0).max(), style)
    shown = evenly_spaced(len(labels), MAX_COLUMNS)
    spacing = 1 / len(shown)
    width = spacing if len(shown) > _MAX_COLUMNS_WITH_GAPS else min(0.8 * spacing, _MAX_COLUMN_WIDTH)
    marks = []
    for layer, (name, (_, colours)) in enumerate(layers.items()):
        for slot, column in enumerate(shown):
            height = heights[layer, column]
            if not height:
                continue
            left = (slot + 0.5) * spacing - width / 2
            tip = f"{labels[column]}: {height:{style}} {name.lower()}"
            mark = Mark(left, bottoms[layer, column] / top, colours[column], tip, width, height / top)
            if of_samples and len(layers) == 1:
                sample = of_samples.order[column]
                mark = mark._replace(sample=sample, is_outlier=bool(of_samples.are_outliers[sample]))
            marks.append(mark)
    x_ticks: list[tuple[float, str]] = []
    if len(labels) <= MAX_LABELS:
        x_ticks = [((slot + 0.5) * spacing, short(label)) for slot, label in enumerate(labels)]
    legend: dict[str, str] = {}
    if len(layers) > 1:
        legend = {name: colours[0] for name, (_, colours) in layers.items()}
    chart = Chart(title, marks, x_ticks, y_ticks, x_title, legend)
    if of_samples:
        spots = np.full((len(of_samples.are_outliers), 2), np.nan)
        spots[of_samples.order] = np.column_stack([(np.arange(len(labels)) + 0.5) / len(labels), heights[0] / top])
        chart.place_samples(spots, of_samples.key, are_columns=True)
    return chart


def dots(spots: Floats, tips: Sequence[str], is_flagged: Mask) -> list[Mark]:
    """Return a dot for each sample that has a position, or for MAX_DOTS of them. The flagged ones lie on top."""
    known = np.flatnonzero(~np.isnan(spots.sum(axis=1))).tolist()
    shown = some_of(known, is_flagged, MAX_DOTS)
    return [Mark(spots[index, 0], spots[index, 1], BLUE, tips[index], sample=index) for index in shown]


def scatter(
    title: str, key: str, names: Sequence[str], reads: Floats, values: Floats, is_flagged: Mask, style: str
) -> Chart:
    """Return a chart of the samples' values of the figure `key` against their reads, on a logarithmic axis."""
    known = np.flatnonzero(~np.isnan(reads + values))
    powers = np.log10(np.maximum(reads, 1))
    lowest_power = math.floor(powers[known].min())
    decades = max(1, math.ceil(powers[known].max()) - lowest_power)
    top, y_ticks = linear_axis(values[known].max(), style)
    spots = np.column_stack([(powers - lowest_power) / decades, values / top])
    marks = dots(spots, [f"{name}: {value:{style}}" for name, value in zip(names, values, strict=True)], is_flagged)
    x_title = with_share_shown("Reads", len(marks), len(known))
    chart = Chart(title, marks, _logarithmic_ticks(lowest_power, decades), y_ticks, x_title)
    chart.place_samples(spots, key)
    return chart


def with_share_shown(x_title: str, shown: int, count: int) -> str:
    """Return the title of an axis, which says so if only some samples are drawn."""
    return x_title if shown == count else f"{x_title}; {shown:,} of {count:,} samples"


def curves(title: str, xs: Floats, rows: Floats, style: str, x_title: str) -> tuple[Chart, Floats, Floats]:
    """Return a chart without lines whose axes fit these curves, and the `xs` and `rows` as shares of its plot."""
    right = xs.max()
    rounded, ticks = linear_axis(right, ",.0f")
    # The plot ends with the data and not at the round number, so the ticks beyond that are dropped.
    x_ticks = [(share * rounded / right, label) for share, label in ticks if share * rounded <= 1.01 * right]
    top, y_ticks = linear_axis(np.nanmax(rows), style)
    return Chart(title, [], x_ticks, y_ticks, x_title), xs / right, rows / top


def rank_plot(title: str, points: Sequence[Sequence[int]], cells: float, sample: int) -> Chart:
    """Return a chart of barcodes' molecules by their rank, on logarithmic axes. A point is (rank, molecules)."""
    x_decades, y_decades = (max(1, math.ceil(math.log10(max(values)))) for values in zip(*points, strict=True))
    marks = [
        Mark(
            math.log10(rank) / x_decades,
            math.log10(molecules) / y_decades,
            BLUE if rank <= cells else GREY,
            f"Barcode {rank:,}: {molecules:,} molecules",
            sample=sample if rank <= cells else None,
        )
        for rank, molecules in points
    ]
    x_ticks = _logarithmic_ticks(0, x_decades)
    y_ticks = _logarithmic_ticks(0, y_decades)
    return Chart(title, marks, x_ticks, y_ticks, "Barcodes by rank", {"Empty droplets": GREY})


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
