"""Library QC as MultiQC's custom content."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mpirna.formats.qc_store import QcStore
from mpirna.report.charts import some_of
from mpirna.report.curves import CURVES, LETTERS, Curve, curve_of_bases, title_in_run
from mpirna.report.metrics import COUNT, LIBRARY_METRICS, METRICS, SHARE, Metric

MAX_CURVES = 100
"""MultiQC gets the curves of so many samples, since they take most of the room. Its tables have all samples."""
_TABLES = {"library": "Library QC", "trimming": "Trimming with fastp", "picard": "Picard's RNA metrics"}
_PREFIXES = {"trimming": "trim_", "picard": "picard_"}
SECTIONS = (*_TABLES, "origin", *CURVES, "content_1", "content_2")
_ORIGINS = ("exonic_share", "intronic_share", "intergenic_share")
Section = dict[str, object]


def sections(store: QcStore, facts: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, Section]]:
    """Yield each section that has data, with its name. `facts` are those of the store's samples, in its order."""
    yield from _table_sections(store, facts)
    origins = _rows(store, facts, _ORIGINS)
    if origins:
        bars = {
            sample: {METRICS[key].title: _rounded(100 * share) for key, share in row.items()}
            for sample, row in origins.items()
        }
        yield "origin", _section("origin", "Where aligned bases lie", "bargraph", bars, ylab="%", cpswitch=False)
    yield from _curve_sections(store, facts)


def _table_sections(store: QcStore, facts: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, Section]]:
    present = dict.fromkeys(name for sample_facts in facts for name in sample_facts)
    columns = {"library": {**LIBRARY_METRICS, "mito_share": METRICS["mito_share"]}}
    for table, prefix in _PREFIXES.items():
        titles = {name: name.removeprefix(prefix).replace("_", " ") for name in present if name.startswith(prefix)}
        columns[table] = {name: Metric(title.capitalize(), COUNT, ()) for name, title in titles.items()}
    for name, title in _TABLES.items():
        keys = list(columns[name])
        if name == "library":
            keys += ["inferred_strandedness", "problems"]
        rows = _rows(store, facts, keys)
        if rows:
            headers = {key: _header(metric) for key, metric in columns[name].items() if key in present}
            yield name, _section(name, title, "table", rows) | {"headers": headers}


def _curve_sections(store: QcStore, facts: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, Section]]:
    has_problems = np.array([bool(found.get("problems")) for found in facts])
    shown = sorted(some_of(range(len(facts)), has_problems, MAX_CURVES))
    is_droplets = any("cells" in found for found in facts)

    def section(name: str, curve: Curve, data: object, **config: object) -> tuple[str, Section]:
        about = curve.about
        if len(shown) < len(facts):
            about += f" {len(shown)} of the {len(facts):,} samples are drawn. mpirna's report has all."
        title = title_in_run(curve, store.curves, is_droplets)
        return name, _section(name, title, "linegraph", data, xlab=curve.x_title, **config) | {"description": about}

    for name, curve in CURVES.items():
        if name in store.curves:
            y_title = "%" if curve.style.endswith("%") else title_in_run(curve, store.curves, is_droplets)
            yield section(name, curve, _lines(store, name, curve, shown), ylab=y_title)
    for mate in (1, 2):
        if f"A_{mate}" in store.curves:
            curve = curve_of_bases(mate)
            lines = [_lines(store, f"{letter}_{mate}", curve, shown) for letter in LETTERS]
            labels = [{"name": letter, "ylab": f"% {letter}"} for letter in LETTERS]
            yield section(f"content_{mate}", curve, lines, data_labels=labels)


def _section(name: str, title: str, kind: str, data: object, **config: object) -> Section:
    """Return one section. `kind` is MultiQC's type of plot, and `config` has further settings of the plot."""
    return {
        "parent_id": "mpirna",
        "parent_name": "mpirna",
        "id": f"mpirna_{name}",
        "section_name": title,
        "plot_type": kind,
        "pconfig": {"id": f"mpirna_{name}_plot", "title": f"mpirna: {title}", **config},
        "data": data,
    }


def _header(metric: Metric) -> dict[str, object]:
    """Return the description of a table's column."""
    scale = {"min": 0, "max": 1} if metric.scale is SHARE else {}
    return {
        "title": metric.title,
        "description": metric.about or metric.title,
        "format": f"{{:{metric.scale.style}}}",
        **scale,
    }


def _rows(store: QcStore, facts: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Return these facts by sample. Empty values are left out, and so are samples that have no others."""
    rows = {}
    for sample, sample_facts in zip(store.samples, facts, strict=True):
        row = {key: _rounded(sample_facts[key]) for key in keys if sample_facts.get(key) not in (None, "")}
        if row:
            rows[sample] = row
    return rows


def _lines(store: QcStore, name: str, curve: Curve, shown: list[int]) -> dict[str, list[tuple[float, float]]]:
    """Return the points of this curve for each of the `shown` samples that has it. Shares become percentages."""
    factor = 100 if curve.style.endswith("%") else 1
    rows = (store.curves[name][shown].astype(float) * factor).round(2)
    xs = [int(x) if x.is_integer() else x for x in curve.xs(rows.shape[1]).tolist()]
    lines = {}
    for index, row in zip(shown, rows, strict=True):
        points = [(x, y) for x, y in zip(xs, row.tolist(), strict=True) if not np.isnan(y)]
        if points:
            lines[store.samples[index]] = points
    return lines


def _rounded(value: object) -> object:
    """Return a fact with the digits that it has in qc.csv."""
    return float(f"{value:.6g}") if isinstance(value, float) else value
