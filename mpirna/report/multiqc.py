"""Library QC as MultiQC's custom content."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mpirna.formats.qc_store import QcStore
from mpirna.report.curves import CURVES, LETTERS, Curve
from mpirna.report.samples import COUNT, LIBRARY_METRICS, METRICS, SHARE, Metric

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
            sample: {METRICS[key].title: 100 * share for key, share in row.items()} for sample, row in origins.items()
        }
        yield "origin", _section("origin", "Where aligned bases lie", "bargraph", bars, ylab="%", cpswitch=False)
    yield from _curve_sections(store)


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


def _curve_sections(store: QcStore) -> Iterator[tuple[str, Section]]:
    for name, curve in CURVES.items():
        if name in store.curves:
            axes = {"xlab": curve.x_title, "ylab": "%" if curve.style.endswith("%") else curve.title}
            yield name, _section(name, curve.title, "linegraph", _lines(store, name, curve), **axes)
    for mate in (1, 2):
        if f"A_{mate}" in store.curves:
            name = f"content_{mate}"
            lines = [_lines(store, f"{letter}_{mate}", Curve("", "", "%")) for letter in LETTERS]
            labels = [{"name": letter, "ylab": f"% {letter}"} for letter in LETTERS]
            yield name, _section(name, f"Bases of read {mate}", "linegraph", lines, xlab="Cycle", data_labels=labels)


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
    return {"title": metric.title, "format": f"{{:{metric.scale.style}}}", **scale}


def _rows(store: QcStore, facts: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Return these facts by sample. Empty values are left out, and so are samples that have no others."""
    rows = {}
    for sample, sample_facts in zip(store.samples, facts, strict=True):
        row = {key: sample_facts[key] for key in keys if sample_facts.get(key) not in (None, "")}
        if row:
            rows[sample] = row
    return rows


def _lines(store: QcStore, name: str, curve: Curve) -> dict[str, list[tuple[float, float]]]:
    """Return the points of this curve for each sample that has it. Shares become percentages."""
    factor = 100 if curve.style.endswith("%") else 1
    rows = (store.curves[name].astype(float) * factor).round(2)
    xs = (curve.first + curve.step * np.arange(rows.shape[1])).tolist()
    lines = {}
    for sample, row in zip(store.samples, rows, strict=True):
        points = [(x, y) for x, y in zip(xs, row.tolist(), strict=True) if not np.isnan(y)]
        if points:
            lines[sample] = points
    return lines
