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
    """Those that have data. `facts` are of the store's samples."""
    present = dict.fromkeys(name for own in facts for name in own)
    columns = {"library": {**LIBRARY_METRICS, "mito_share": METRICS["mito_share"]}}
    for table, prefix in _PREFIXES.items():
        titles = {name: name.removeprefix(prefix).replace("_", " ") for name in present if name.startswith(prefix)}
        columns[table] = {name: Metric(title.capitalize(), COUNT, ()) for name, title in titles.items()}
    for name, title in _TABLES.items():
        keys = [*columns[name], *(["inferred_strandedness", "problems"] if name == "library" else [])]
        if data := _rows(store, facts, keys):
            headers = {key: _header(metric) for key, metric in columns[name].items() if key in present}
            yield name, _section(name, title, "table", data) | {"headers": headers}
    if data := _rows(store, facts, _ORIGINS):
        bars = {name: {METRICS[key].title: 100 * own for key, own in row.items()} for name, row in data.items()}
        yield "origin", _section("origin", "Where aligned bases lie", "bargraph", bars, ylab="%", cpswitch=False)
    for name, curve in CURVES.items():
        if name in store.curves:
            axes = {"xlab": curve.x_title, "ylab": "%" if curve.style.endswith("%") else curve.title}
            yield name, _section(name, curve.title, "linegraph", _lines(store, name, curve), **axes)
    for mate in (mate for mate in (1, 2) if f"A_{mate}" in store.curves):
        lines = [_lines(store, f"{letter}_{mate}", Curve("", "", "%")) for letter in LETTERS]
        name, labels = f"content_{mate}", [{"name": letter, "ylab": f"% {letter}"} for letter in LETTERS]
        yield name, _section(name, f"Bases of read {mate}", "linegraph", lines, xlab="Cycle", data_labels=labels)


def _section(name: str, title: str, kind: str, data: object, **config: object) -> Section:
    parent = {"parent_id": "mpirna", "parent_name": "mpirna", "id": f"mpirna_{name}", "section_name": title}
    config = {"id": f"mpirna_{name}_plot", "title": f"mpirna: {title}", **config}
    return {**parent, "plot_type": kind, "pconfig": config, "data": data}


def _header(metric: Metric) -> dict[str, object]:
    scale = {"min": 0, "max": 1} if metric.scale is SHARE else {}
    return {"title": metric.title, "format": f"{{:{metric.scale.style}}}", **scale}


def _rows(store: QcStore, facts: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> dict[str, dict[str, Any]]:
    rows = ({key: own[key] for key in keys if own.get(key) not in (None, "")} for own in facts)
    return {name: row for name, row in zip(store.samples, rows, strict=True) if row}


def _lines(store: QcStore, name: str, curve: Curve) -> dict[str, list[tuple[float, float]]]:
    rows = (store.curves[name].astype(float) * (100 if curve.style.endswith("%") else 1)).round(2)
    places = (curve.first + curve.step * np.arange(rows.shape[1])).tolist()
    lines = (list(zip(places, row[~np.isnan(row)].tolist(), strict=False)) for row in rows)
    return {sample: line for sample, line in zip(store.samples, lines, strict=True) if line}
