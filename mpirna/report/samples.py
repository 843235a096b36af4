"""The samples' figures in qc.csv, and which of them stand out."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mpirna.formats.arrays import Floats, Mask
from mpirna.report.metrics import LOW, METRICS, Metric

MIN_TO_COMPARE = 5
OUTLIER_DEVIATIONS = 4
LOWEST_UNIQUE_SHARE = 0.5
FAILED = "Failed"
FLAGGED = "Flagged"
FINE = "Fine"
STATUSES = (FAILED, FLAGGED, FINE)
_DEVIATION_OF_NORMAL_MAD = 1.4826
_CAUSE = re.compile("which suggests ([^;]*)")
"""qc.csv lists a sample's problems as "SIGN, which suggests CAUSE", with semicolons between them."""
_SHARES_OF_READS = {
    "unique_share": "uniquely_mapped",
    "multi_share": "multi_mapped",
    "unmapped_share": "unmapped",
    "counted_share": "counted_reads",
    "transcript_share": "transcript_reads",
}


class Cell(NamedTuple):
    """One figure in the report's table of samples."""

    text: str
    is_outlier: bool


@dataclass(frozen=True)
class Row:
    """One sample in the report's table."""

    index: int
    """Its place in qc.csv, by which the page's script knows it."""
    name: str
    status: str
    cells: list[Cell]
    flags: list[str]
    """What is wrong with it, in a few words each."""
    reasons: list[str]
    """The same with the evidence."""
    strandedness: str


class Samples:
    """The rows of qc.csv as columns of numbers, with the samples that are flagged."""

    def __init__(self, qc: list[dict[str, str]], warnings: Sequence[Mapping[str, Any]] = ()) -> None:
        """Find the outliers and flag samples. `warnings` are those of run.json."""
        self._warnings = defaultdict[str, list[str]](list)
        for warning in warnings:
            for name in warning["samples"]:
                self._warnings[name].append(warning["text"].removesuffix("."))
        self._qc = qc
        self.names = [row["sample"] for row in qc]
        self.metrics = {key: metric for key, metric in METRICS.items() if self.has(key)}
        self._outliers = {key: _directions(self.column(key), metric) for key, metric in self.metrics.items()}
        if "unique_share" in self.metrics:
            self._outliers["unique_share"][self.column("unique_share") < LOWEST_UNIQUE_SHARE] = LOW
        if "input_reads" in self.metrics:
            self._outliers["input_reads"][self.column("input_reads") == 0] = LOW
        is_named = np.array([row["sample"] in self._warnings or bool(row.get("problems")) for row in qc], float)
        has_failed = np.array([row["status"] == "failed" for row in qc])
        self.is_flagged: Mask = np.any([is_named, *self._outliers.values()], axis=0) & ~has_failed
        self.statuses: list[str] = np.select([has_failed, self.is_flagged], [FAILED, FLAGGED], FINE).tolist()

    def indices_of(self, names: Sequence[str]) -> list[int]:
        """Return the places of these samples in qc.csv."""
        index_of = {name: index for index, name in enumerate(self.names)}
        return [index_of[name] for name in names]

    def texts(self, key: str) -> list[str]:
        """Return a column as it is written, with "" where a sample lacks it."""
        return [row.get(key, "") for row in self._qc]

    def column(self, key: str) -> Floats:
        """Return one figure of all samples, with NaN where a sample lacks it. Some shares are derived from counts."""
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

    @property
    def has_strandedness(self) -> bool:
        return any(map(_strandedness, self._qc))

    def has(self, key: str) -> bool:
        """Tell whether any sample has this figure."""
        return not np.isnan(self.column(key)).all()

    def outliers(self, key: str) -> Mask:
        return self._outliers[key].astype(bool)

    def rows(self) -> list[Row]:
        """Return the rows of the report's table: the samples that failed, then the flagged ones, and then the rest."""
        columns = {key: self.column(key) for key in self.metrics}
        medians = {key: float(np.nanmedian(values)) for key, values in columns.items()}
        order = sorted(range(len(self.names)), key=lambda index: STATUSES.index(self.statuses[index]))
        return [self._row(index, columns, medians) for index in order]

    def _row(self, index: int, columns: Mapping[str, Floats], medians: Mapping[str, float]) -> Row:
        qc = self._qc[index]
        cells = []
        flags = []
        reasons = []
        if self.statuses[index] == FAILED:
            error = qc["error"].removeprefix(f"sample {qc['sample']}: ").removesuffix(".")
            flags.append(error)
            reasons.append(error)
        if qc.get("problems"):
            reasons.append(qc["problems"])
        for key, metric in self.metrics.items():
            direction = self._outliers[key][index]
            text = metric.text(columns[key][index])
            cells.append(Cell(text, bool(direction)))
            if direction:
                side = "low" if direction == LOW else "high"
                comparison = f", where the median is {metric.text(medians[key])}" if len(self.names) > 1 else ""
                flags.append(f"{metric.title} {side}")
                reasons.append(f"“{metric.title}” is {side}, at {text}{comparison}")
        flags += [f"Suggests {cause}" for cause in _CAUSE.findall(qc.get("problems", ""))]
        warnings = self._warnings.get(qc["sample"], [])
        status = self.statuses[index]
        return Row(index, qc["sample"], status, cells, flags + warnings, reasons + warnings, _strandedness(qc))


def _strandedness(row: Mapping[str, str]) -> str:
    """Return the strandedness that was used and its source, or else the inferred one, or else an empty string."""
    if row.get("strandedness"):
        return f"{row['strandedness']} ({row.get('strandedness_source')})"
    inferred = row.get("inferred_strandedness")
    return f"{inferred} (inferred)" if inferred else ""


def _directions(values: Floats, metric: Metric) -> Floats:
    """Return LOW or HIGH for each sample that lies far from the median in a worrying direction, and 0 for the rest."""
    if np.count_nonzero(~np.isnan(values)) < MIN_TO_COMPARE:
        return np.zeros(len(values))
    scaled = np.log1p(values) if metric.scale.is_logarithmic else values
    distances = scaled - np.nanmedian(scaled)
    deviation = max(_DEVIATION_OF_NORMAL_MAD * np.nanmedian(abs(distances)), metric.scale.min_deviation)
    directions = np.sign(distances)
    is_far = abs(distances) > OUTLIER_DEVIATIONS * deviation
    return np.where(is_far & np.isin(directions, metric.worrying), directions, 0)
