"""The samples' figures in qc.csv, and which of them stand out."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mpirna.formats.arrays import Floats, Mask

MIN_TO_COMPARE = 5
OUTLIER_DEVIATIONS = 4
LOWEST_UNIQUE_SHARE = 0.5
_DEVIATION_OF_NORMAL_MAD = 1.4826


class Scale(NamedTuple):
    style: str
    least_deviation: float
    """Without it, a trifle would stand out among samples that are much alike."""
    is_logarithmic: bool = False


COUNT, SHARE, RATIO = Scale(",.0f", np.log(2) / 4, True), Scale(".1%", 0.02), Scale(".2f", 0.15)
LOW, HIGH = -1, 1


class Metric(NamedTuple):
    title: str
    scale: Scale
    worrying: tuple[int, ...]

    def text(self, value: float) -> str:
        return "" if np.isnan(value) else format(value, self.scale.style)


CELL_METRICS = {
    "cells": Metric("Cells", COUNT, (LOW,)),
    "valid_barcode_share": Metric("Valid barcodes", SHARE, (LOW,)),
    "saturation": Metric("Saturation", SHARE, ()),
    "reads_in_cells_share": Metric("Reads in cells", SHARE, (LOW,)),
    "median_molecules": Metric("Molecules a cell", COUNT, (LOW,)),
    "median_genes": Metric("Genes a cell", COUNT, (LOW,)),
}
LIBRARY_METRICS = {
    "q30_share": Metric("Q30 bases", SHARE, (LOW,)),
    "gc_share": Metric("GC", SHARE, (LOW, HIGH)),
    "adaptor_share": Metric("Adaptor", SHARE, ()),
    "insert_size": Metric("Insert size", COUNT, (LOW,)),
    "exonic_share": Metric("Exonic", SHARE, ()),
    "intronic_share": Metric("Intronic", SHARE, ()),
    "intergenic_share": Metric("Intergenic", SHARE, (HIGH,)),
    "rrna_share": Metric("rRNA", SHARE, (HIGH,)),
    "plastid_share": Metric("Plastid", SHARE, (HIGH,)),
    "three_prime_bias": Metric("3' bias", RATIO, ()),
    "sense_share": Metric("Sense reads", SHARE, ()),
    "contamination": Metric("Contamination", SHARE, ()),
}
METRICS = {
    "input_reads": Metric("Reads", COUNT, (LOW,)),
    "unique_share": Metric("Uniquely mapped", SHARE, (LOW,)),
    "duplicate_share": Metric("Duplicates", SHARE, (HIGH,)),
    "junctions": Metric("Junctions", COUNT, (LOW,)),
    "novel_junctions": Metric("Novel junctions", COUNT, (HIGH,)),
    "calls": Metric("Calls", COUNT, ()),
    "passing_calls": Metric("Passing calls", COUNT, (LOW, HIGH)),
    "ti_tv": Metric("Ti/Tv", RATIO, (LOW, HIGH)),
    "counted_share": Metric("Counted in genes", SHARE, (LOW,)),
    "genes_detected": Metric("Genes detected", COUNT, (LOW,)),
    "mito_share": Metric("Mitochondrial", SHARE, (HIGH,)),
    "spike_in_share": Metric("Spike-ins", SHARE, (HIGH,)),
    **CELL_METRICS,
    **LIBRARY_METRICS,
    "trimmed_share": Metric("Bases trimmed", SHARE, (HIGH,)),
    "ase_imbalanced_genes": Metric("Imbalanced genes", COUNT, ()),
}
_SHARES_OF_READS = {
    "unique_share": "uniquely_mapped",
    "multi_share": "multi_mapped",
    "unmapped_share": "unmapped",
    "counted_share": "counted_reads",
}


class Cell(NamedTuple):
    text: str
    value: float
    is_outlier: bool


@dataclass(frozen=True)
class Row:
    name: str
    cells: list[Cell]
    flags: list[str]
    strandedness: str


class Samples:
    def __init__(self, qc: list[dict[str, str]], warnings: Sequence[Mapping[str, Any]] = ()) -> None:
        """`warnings` are those of run.json."""
        self._warnings = defaultdict[str, list[str]](list)
        for warning in warnings:
            for name in warning["samples"]:
                self._warnings[name].append(warning["text"].removesuffix("."))
        self._qc, self.names = qc, [row["sample"] for row in qc]
        self.metrics = {key: metric for key, metric in METRICS.items() if self.has(key)}
        self._outliers = {key: _directions(self.column(key), metric) for key, metric in self.metrics.items()}
        if "unique_share" in self.metrics:
            self._outliers["unique_share"][self.column("unique_share") < LOWEST_UNIQUE_SHARE] = LOW
        if "input_reads" in self.metrics:
            self._outliers["input_reads"][self.column("input_reads") == 0] = LOW
        named = {*self._warnings, *(name for name, _ in self.problems())}
        has_words = np.array([name in named for name in self.names], float)
        self.is_flagged = np.any([has_words, *self._outliers.values()], axis=0)

    def column(self, key: str) -> Floats:
        """NaN where a sample has no such figure."""
        if key in _SHARES_OF_READS:
            reads = self.column("input_reads") - self.column("dropped_reads")
            return self.column(_SHARES_OF_READS[key]) / np.where(reads > 0, reads, np.nan)
        if key in ("coding_share", "utr_share"):
            return self._ratio(f"picard_{key.replace('share', 'bases')}", "picard_pf_aligned_bases")
        if key == "trimmed_share":
            return 1 - self._ratio("trim_passed_bases", "trim_input_bases")
        return np.array([float(row.get(key) or "nan") for row in self._qc])

    def _ratio(self, part: str, whole: str) -> Floats:
        return self.column(part) / np.where(self.column(whole) > 0, self.column(whole), np.nan)

    def problems(self) -> list[tuple[str, str]]:
        """Each sample that has any, with its words."""
        texts = ((row["sample"], "it failed" if row["status"] == "failed" else row.get("problems")) for row in self._qc)
        return [(name, text) for name, text in texts if text]

    @property
    def has_strandedness(self) -> bool:
        return any(map(_strandedness, self._qc))

    def has(self, key: str) -> bool:
        return not np.isnan(self.column(key)).all()

    def outliers(self, key: str) -> Mask:
        return self._outliers[key].astype(bool)

    def rows(self) -> list[Row]:
        """Flagged ones first."""
        columns = [(metric, self.column(key), self._outliers[key]) for key, metric in self.metrics.items()]
        rows = []
        for n in np.argsort(~self.is_flagged, kind="stable").tolist():
            cells = [Cell(metric.text(values[n]), float(values[n]), bool(ways[n])) for metric, values, ways in columns]
            flags = [f"Failed: {self._qc[n]['error']}"] if self._qc[n]["status"] == "failed" else []
            flags += [f"{metric.title} {'low' if ways[n] == LOW else 'high'}" for metric, _, ways in columns if ways[n]]
            flags += [
                f"Suggests {cause}" for cause in re.findall("which suggests ([^;]*)", self._qc[n].get("problems", ""))
            ]
            rows.append(
                Row(self.names[n], cells, flags + self._warnings.get(self.names[n], []), _strandedness(self._qc[n]))
            )
        return rows


def _strandedness(row: Mapping[str, str]) -> str:
    if row.get("strandedness"):
        return f"{row['strandedness']} ({row.get('strandedness_source')})"
    return f"{inferred} (inferred)" if (inferred := row.get("inferred_strandedness")) else ""


def _directions(values: Floats, metric: Metric) -> Floats:
    """LOW or HIGH for a sample that lies far from the median in a worrying way, and 0 for the others."""
    if np.count_nonzero(~np.isnan(values)) < MIN_TO_COMPARE:
        return np.zeros(len(values))
    scaled = np.log1p(values) if metric.scale.is_logarithmic else values
    distances = scaled - np.nanmedian(scaled)
    deviation = max(_DEVIATION_OF_NORMAL_MAD * np.nanmedian(abs(distances)), metric.scale.least_deviation)
    ways = np.sign(distances)
    return np.where((abs(distances) > OUTLIER_DEVIATIONS * deviation) & np.isin(ways, metric.worrying), ways, 0)
