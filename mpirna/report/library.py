"""The report's charts of library QC, and of how samples relate."""

import base64
from collections.abc import Iterator, Sequence

import numpy as np

from mpirna.formats.arrays import Floats
from mpirna.formats.qc_store import QcStore
from mpirna.report.charts import BLUE, GREEN, GREY, ORANGE, PINK, RED, SKY, Chart, Line, Mark, curves, short
from mpirna.report.curves import CURVES, LETTERS, Curve
from mpirna.report.figures import by_sample, stacked
from mpirna.report.samples import Samples

MAX_LINES = 40
MAX_IN_A_MAP = 400
_COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, "#1d2730")
_LETTER_COLOURS = (GREEN, BLUE, ORANGE, PINK, GREY)
_ORIGINS = {
    "Exonic": ("exonic_share", BLUE),
    "Intronic": ("intronic_share", SKY),
    "Intergenic": ("intergenic_share", ORANGE),
}
_PICARD = {"Coding": ("coding_share", BLUE), "UTR": ("utr_share", SKY)}


def library_charts(samples: Samples, store: QcStore) -> Iterator[Chart]:
    """Yield the charts of library QC for which there are data."""
    flagged = {name for name, is_flagged in zip(samples.names, samples.is_flagged, strict=True) if is_flagged}
    for name, curve in CURVES.items():
        if name in store.curves:
            yield _of_samples(curve, store.curves[name], store.samples, flagged)
    for mate in (1, 2):
        if f"A_{mate}" in store.curves:
            yield _base_content(store, mate)
    yield from stacked(samples, "Where bases lie", _ORIGINS)
    yield from stacked(samples, "Exonic bases, by Picard", _PICARD)
    yield from by_sample(samples, "rrna_share", "plastid_share", "sense_share", "trimmed_share", "contamination")


def _base_content(store: QcStore, mate: int) -> Chart:
    """Return the chart of each base's share by cycle, as the mean of the samples."""
    legend = dict(zip(LETTERS, _LETTER_COLOURS, strict=True))
    curve = Curve("", "Cycle", ".0%")
    lines = []
    for letter, colour in legend.items():
        mean_shares = np.nanmean(store.curves[f"{letter}_{mate}"], axis=0)
        lines.append(_line(curve, mean_shares, colour, letter))
    return curves(f"Bases of read {mate}", lines, curve.style, "Cycle, mean of the samples", legend)


def _line(curve: Curve, values: Floats, colour: str, tip: str) -> Line:
    """Return the line through the values that are not NaN."""
    known = np.flatnonzero(~np.isnan(values))
    return Line(curve.first + curve.step * known.astype(float), values[known], colour, tip)


def _of_samples(curve: Curve, rows: Floats, names: Sequence[str], flagged: set[str]) -> Chart:
    """Return a chart with a line for each sample that has this curve.

    A few samples get a colour each. Of many, an evenly spaced subset is drawn, with some of the flagged ones on top.
    """
    known = np.flatnonzero(~np.isnan(rows[:, 0])).tolist()
    if len(known) <= len(_COLOURS):
        colours = dict(zip(known, _COLOURS, strict=False))
        legend = {short(names[index]): colour for index, colour in colours.items()} if len(known) > 1 else {}
    else:
        unflagged_rows = [index for index in known if names[index] not in flagged]
        flagged_rows = [index for index in known if names[index] in flagged]
        # Up to MAX_LINES unflagged samples are drawn, and half as many flagged ones.
        unflagged_step = len(unflagged_rows) // MAX_LINES + 1
        flagged_step = 2 * len(flagged_rows) // MAX_LINES + 1
        colours = dict.fromkeys(unflagged_rows[::unflagged_step], BLUE)
        colours |= dict.fromkeys(flagged_rows[::flagged_step], RED)
        legend = {"Flagged": RED} if flagged_rows else {}
    x_title = curve.x_title
    if len(colours) < len(known):
        x_title += f"; {len(colours)} of {len(known):,} samples"
    lines = [_line(curve, rows[index], colour, names[index]) for index, colour in colours.items()]
    return curves(curve.title, lines, curve.style, x_title, legend)


def components_chart(store: QcStore) -> Chart | None:
    """Return the chart of principal components, if any. Its marks are in the order of the samples that have counts."""
    if "components" not in store.relations:
        return None
    points = store.relations["components"]
    first, second = store.relations["explained"]
    known = np.flatnonzero(~np.isnan(points[:, 0])).tolist()
    low = points[known].min(axis=0)
    high = points[known].max(axis=0)
    centre = (low + high) / 2
    extent = np.maximum(high - low, 1e-3)
    # The points fill the middle nine tenths of the plot.
    positions = 0.5 + 0.9 * (points - centre) / extent
    marks = [Mark(positions[index, 0], positions[index, 1], BLUE, store.samples[index]) for index in known]
    x_title = f"Across: first, {first:.0%} of the variance. Up: second, {second:.0%}"
    return Chart("Principal components", marks, [], [(0, ""), (1, "")], x_title)


def script_data(store: QcStore) -> dict[str, object]:
    """Return what relations.js draws and colours, or an empty dictionary if there is no heat map."""
    relations = store.relations
    maps = {}
    if "correlations" in relations:
        lowest = float(np.nan_to_num(relations["correlations"], nan=1).min().round(2))
        maps["correlation"] = _heat_map(relations["correlated"], relations["correlations"], min(lowest, 0.99))
    if "identity" in relations:
        same = (relations["identity"] == 1) | np.eye(len(relations["identity"]), dtype=bool)
        # Sorting by each sample's first match puts the samples of one individual side by side.
        order = np.argsort(same.argmax(axis=1), kind="stable")[:MAX_IN_A_MAP]
        verdicts = np.where(same, 1, relations["identity"])[np.ix_(order, order)]
        maps["identity"] = _heat_map(relations["identified"][order], verdicts, 0)
    if not maps:
        return {}
    components = relations.get("components", np.empty((0, 2)))
    dots = np.flatnonzero(~np.isnan(components[:, 0])).tolist()
    return {"samples": store.samples, "notes": list(store.notes.items()), "dots": dots, "maps": maps}


def _heat_map(samples: Floats, values: Floats, low: float) -> dict[str, object]:
    """Return a heat map with a byte for each pair of samples: 0 for no value, and 1 to 255 from `low` to one."""
    shares = np.clip((values - low) / (1 - low), 0, 1)
    levels = np.nan_to_num(1 + 254 * shares).round().astype(np.uint8)
    return {"samples": samples.astype(int).tolist(), "low": low, "levels": base64.b64encode(levels.tobytes()).decode()}
