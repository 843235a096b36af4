"""GATK's recalibration report, to and from arrays of counts.

Counts are indexed by unit, reported quality, column and verdict (correct, wrong). The columns are the 16
contexts, one for bases without a context, then the cycles 1, -1, 2, -2 and so on. Second mates have the
negative cycles.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mpirna.formats.arrays import Floats, Ints
from mpirna.genomics.preparation.quality_model import (
    QUALITIES,
    QUANTIZING_LEVELS,
    empirical_qualities,
    mean_quality,
    quantize,
)

CONTEXTS = [previous + base for previous in "ACGT" for base in "ACGT"]
NO_CONTEXT = len(CONTEXTS)
FIRST_CYCLE = NO_CONTEXT + 1
DEFAULT_MAXIMUM_CYCLE = 500

_FORMATS = {
    "Argument": "%s",
    "Value": "%s",
    "QualityScore": "%d",
    "Count": "%d",
    "QuantizedScore": "%d",
    "ReadGroup": "%s",
    "CovariateValue": "%s",
    "CovariateName": "%s",
    "EventType": "%s",
    "EmpiricalQuality": "%.4f",
    "EstimatedQReported": "%.4f",
    "Observations": "%d",
    "Errors": "%.2f",
}
_NUMBER = re.compile(r"-?(0[0-7]*|[1-9]\d*|\d*\.\d+)")
_Row = tuple[str | float, ...]


def column_count(longest_read: int) -> int:
    """Return how many columns the counts need for reads of up to this length."""
    return FIRST_CYCLE + 2 * longest_read


def longest_read_of(columns: int) -> int:
    """Return the length of the longest read that this many columns have room for."""
    return (columns - FIRST_CYCLE) // 2


@dataclass(frozen=True)
class Report:
    """What recalibration needs of a parsed report."""

    units: list[str]
    reported_qualities: Floats
    """The mean reported quality of each unit."""
    counts: Ints


def totals_by_quality(counts: Ints) -> Ints:
    """Return the counts by unit, quality and verdict. They are sums over the cycles, since every base has one."""
    totals: Ints = counts[:, :, FIRST_CYCLE:].sum(axis=2)
    return totals


def format_report(counts: Ints, units: Sequence[str]) -> str:
    """Return the counts as the text of a GATK report."""
    by_quality = totals_by_quality(counts)
    unit_rows: list[_Row] = []
    for unit, totals in zip(units, by_quality, strict=True):
        if totals.any():
            mean = mean_quality(totals.sum(axis=1))
            observations = totals.sum().reshape(1)
            errors = totals[:, 1].sum().reshape(1)
            empirical = empirical_qualities(observations, errors, np.array([mean]))
            unit_rows.append((unit, "M", int(empirical[0]), mean, int(observations[0]), int(errors[0])))
    histogram = [0] * QUALITIES
    quality_rows: list[_Row] = []
    for number, quality, estimate, seen, wrong in _filled_cells(by_quality):
        quality_rows.append((units[number], quality, "M", estimate, seen, wrong))
        histogram[estimate] += seen
    covariate_rows: list[_Row] = [
        (units[number], quality, *_covariate_of(column), "M", *figures)
        for number, quality, column, *figures in _filled_cells(counts)
        if column != NO_CONTEXT
    ]
    exceeds_default = counts[:, :, column_count(DEFAULT_MAXIMUM_CYCLE) :].any()
    maximum_cycle = longest_read_of(counts.shape[2]) if exceeds_default else DEFAULT_MAXIMUM_CYCLE
    return "".join(
        [
            "#:GATKReport.v1.1:5\n",
            _table(
                "Arguments:Recalibration argument collection values used in this run",
                "Argument Value",
                _arguments(maximum_cycle),
            ),
            _table(
                "Quantized:Quality quantization map",
                "QualityScore Count QuantizedScore",
                list(zip(range(QUALITIES), histogram, quantize(histogram), strict=True)),
            ),
            _table(
                "RecalTable0:", "ReadGroup EventType EmpiricalQuality EstimatedQReported Observations Errors", unit_rows
            ),
            _table(
                "RecalTable1:", "ReadGroup QualityScore EventType EmpiricalQuality Observations Errors", quality_rows
            ),
            _table(
                "RecalTable2:",
                "ReadGroup QualityScore CovariateValue CovariateName EventType EmpiricalQuality Observations Errors",
                covariate_rows,
            ),
        ]
    )


def parse_report(text: str) -> Report:
    """Return the counts of a report that GATK or `format_report` made with the default covariates."""
    unit_rows = _rows_of(text, "RecalTable0", width=6)
    covariate_rows = _rows_of(text, "RecalTable2", width=8)
    units = [row[0] for row in unit_rows]
    numbers = {unit: number for number, unit in enumerate(units)}
    columns = [_column_of(value=row[2], covariate=row[3]) for row in covariate_rows]
    longest_read = longest_read_of(max(columns, default=FIRST_CYCLE)) + 1
    counts = np.zeros((len(units), QUALITIES, column_count(max(longest_read, 0)), 2), np.int64)
    for (unit, quality, *_, observations, errors), column in zip(covariate_rows, columns, strict=True):
        wrong = round(float(errors))
        correct = int(observations) - wrong
        counts[numbers[unit], int(quality), column] = (correct, wrong)
    reported_qualities = np.array([float(row[3]) for row in unit_rows])
    return Report(units, reported_qualities, counts)


def _filled_cells(counts: Ints) -> list[list[int]]:
    """Return the indices, empirical quality, observations and errors of each cell that has any observations."""
    observations = counts.sum(axis=-1)
    filled = np.nonzero(observations)
    seen = observations[filled]
    errors = counts[..., 1][filled]
    reported_qualities = filled[1]
    estimates = empirical_qualities(seen, errors, reported_qualities)
    rows: list[list[int]] = np.column_stack([*filled, estimates, seen, errors]).tolist()
    return rows


def _covariate_of(column: int) -> tuple[str, str]:
    """Return the value and the name of the covariate that a column of the counts stands for."""
    if column < NO_CONTEXT:
        return CONTEXTS[column], "Context"
    earlier_cycles, is_second_mate = divmod(column - FIRST_CYCLE, 2)
    sign = "-" if is_second_mate else ""
    return sign + str(earlier_cycles + 1), "Cycle"


def _column_of(value: str, covariate: str) -> int:
    """Return the column of the counts for this value of a covariate."""
    if covariate == "Context":
        return CONTEXTS.index(value)
    cycle = int(value)
    is_second_mate = cycle < 0
    return FIRST_CYCLE + 2 * (abs(cycle) - 1) + is_second_mate


def _arguments(maximum_cycle: int) -> list[_Row]:
    """Return the rows of the report's table of BaseRecalibrator's arguments."""
    return [
        ("binary_tag_name", "null"),
        ("covariate", "ReadGroupCovariate,QualityScoreCovariate,ContextCovariate,CycleCovariate"),
        ("default_platform", "null"),
        ("deletions_default_quality", 45),
        ("force_platform", "null"),
        ("indels_context_size", 3),
        ("insertions_default_quality", 45),
        ("low_quality_tail", 2),
        ("maximum_cycle_value", maximum_cycle),
        ("mismatches_context_size", 2),
        ("mismatches_default_quality", -1),
        ("no_standard_covs", "false"),
        ("quantizing_levels", QUANTIZING_LEVELS),
        ("recalibration_report", "null"),
        ("run_without_dbsnp", "false"),
        ("solid_nocall_strategy", "THROW_EXCEPTION"),
        ("solid_recal_mode", "SET_Q_ZERO"),
    ]


def _table(title: str, header: str, rows: Sequence[_Row]) -> str:
    """Return one table of the report, with sorted rows in columns of fixed width. Numbers are aligned right."""
    names = header.split()
    rows = sorted(rows)
    columns = []
    for index, name in enumerate(names):
        cells = [_FORMATS[name] % row[index] for row in rows]
        width = max(map(len, [name, *cells]))
        is_numeric = all(map(_NUMBER.fullmatch, set(cells)))
        pad = str.rjust if is_numeric else str.ljust
        columns.append([name.ljust(width), *(pad(cell, width) for cell in cells)])
    formats = ":".join(_FORMATS[name] for name in names)
    lines = [f"#:GATKTable:{len(names)}:{len(rows)}:{formats}:;", f"#:GATKTable:{title}"]
    lines.extend("  ".join(line) for line in zip(*columns, strict=True))
    return "\n".join(lines) + "\n\n"


def _rows_of(text: str, table: str, width: int) -> list[list[str]]:
    """Return the rows of one of the report's tables, each split into its `width` cells."""
    _, found, rest = text.partition(f"#:GATKTable:{table}:\n")
    if not found:
        raise ValueError(f"the recalibration report has no {table}")
    # A table starts with a line of column names, and ends at an empty line.
    lines = rest.partition("\n\n")[0].splitlines()[1:]
    # Only the first column, the unit, can hold spaces.
    return [line.strip().rsplit(maxsplit=width - 1) for line in lines]
