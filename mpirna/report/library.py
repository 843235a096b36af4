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

MAX_LINES, MAX_IN_A_MAP = 40, 400
_COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, "#1d2730")
_LETTER_COLOURS = (GREEN, BLUE, ORANGE, PINK, GREY)
_ORIGINS = {
    "Exonic": ("exonic_share", BLUE),
    "Intronic": ("intronic_share", SKY),
    "Intergenic": ("intergenic_share", ORANGE),
}
_PICARD = {"Coding": ("coding_share", BLUE), "UTR": ("utr_share", SKY)}


def library_charts(samples: Samples, store: QcStore) -> Iterator[Chart]:
    flagged = {name for name, is_flagged in zip(samples.names, samples.is_flagged, strict=True) if is_flagged}
    for name, curve in CURVES.items():
        if name in store.curves:
            yield _of_samples(curve, store.curves[name], store.samples, flagged)
    for mate in (mate for mate in (1, 2) if f"A_{mate}" in store.curves):
        legend, curve = dict(zip(LETTERS, _LETTER_COLOURS, strict=True)), Curve("", "Cycle", ".0%")
        lines = [_line(curve, np.nanmean(store.curves[f"{own}_{mate}"], axis=0), legend[own], own) for own in LETTERS]
        yield curves(f"Bases of read {mate}", lines, curve.style, "Cycle, mean of the samples", legend)
    yield from stacked(samples, "Where bases lie", _ORIGINS)
    yield from stacked(samples, "Exonic bases, by Picard", _PICARD)
    yield from by_sample(samples, "rrna_share", "plastid_share", "sense_share", "trimmed_share", "contamination")


def _line(curve: Curve, values: Floats, colour: str, tip: str) -> Line:
    known = np.flatnonzero(~np.isnan(values))
    return Line(curve.first + curve.step * known.astype(float), values[known], colour, tip)


def _of_samples(curve: Curve, rows: Floats, names: Sequence[str], flagged: set[str]) -> Chart:
    """Few get a colour each. Of many, an even choice is drawn, with some of the flagged on top."""
    known = np.flatnonzero(~np.isnan(rows[:, 0])).tolist()
    if len(known) <= len(_COLOURS):
        colours = dict(zip(known, _COLOURS, strict=False))
        legend = {short(names[n]): colour for n, colour in colours.items() if len(known) > 1}
    else:
        plain, marked = ([n for n in known if (names[n] in flagged) == side] for side in (False, True))
        colours = dict.fromkeys(plain[:: len(plain) // MAX_LINES + 1], BLUE)
        colours |= dict.fromkeys(marked[:: 2 * len(marked) // MAX_LINES + 1], RED)
        legend = {"Flagged": RED} if marked else {}
    part = f"; {len(colours)} of {len(known):,} samples" if len(colours) < len(known) else ""
    lines = [_line(curve, rows[n], colour, names[n]) for n, colour in colours.items()]
    return curves(curve.title, lines, curve.style, curve.x_title + part, legend)


def components_chart(store: QcStore) -> Chart | None:
    """Its marks are in the order of the samples that have counts."""
    if "components" not in store.relations:
        return None
    points, (first, second) = store.relations["components"], store.relations["explained"]
    known = np.flatnonzero(~np.isnan(points[:, 0])).tolist()
    low, high = points[known].min(axis=0), points[known].max(axis=0)
    places = 0.5 + 0.9 * (points - (low + high) / 2) / np.maximum(high - low, 1e-3)
    marks = [Mark(places[n, 0], places[n, 1], BLUE, store.samples[n]) for n in known]
    return Chart(
        "Principal components",
        marks,
        [],
        [(0, ""), (1, "")],
        f"Across: first, {first:.0%} of the variance. Up: second, {second:.0%}",
    )


def script_data(store: QcStore) -> dict[str, object]:
    """What relations.js draws and colours."""
    maps, relations = {}, store.relations
    if "correlations" in relations:
        low = float(np.nan_to_num(relations["correlations"], nan=1).min().round(2))
        maps["correlation"] = _heat_map(relations["correlated"], relations["correlations"], min(low, 0.99))
    if "identity" in relations:
        same = (relations["identity"] == 1) | np.eye(len(relations["identity"]), dtype=bool)
        order = np.argsort(same.argmax(axis=1), kind="stable")[:MAX_IN_A_MAP]
        verdicts = np.where(same, 1, relations["identity"])[np.ix_(order, order)]
        maps["identity"] = _heat_map(relations["identified"][order], verdicts, 0)
    dots = np.flatnonzero(~np.isnan(relations.get("components", np.empty((0, 2)))[:, 0])).tolist()
    return {"samples": store.samples, "notes": list(store.notes.items()), "dots": dots, "maps": maps} if maps else {}


def _heat_map(samples: Floats, values: Floats, low: float) -> dict[str, object]:
    """A byte a pair: 0 for no value, and 1 to 255 from `low` to one."""
    levels = np.nan_to_num(1 + 254 * np.clip((values - low) / (1 - low), 0, 1)).round().astype(np.uint8)
    return {"samples": samples.astype(int).tolist(), "low": low, "levels": base64.b64encode(levels.tobytes()).decode()}
