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
    return FIRST_CYCLE + 2 * longest_read


def longest_read_of(columns: int) -> int:
    return (columns - FIRST_CYCLE) // 2


@dataclass(frozen=True)
class Report:
    units: list[str]
    reported_qualities: Floats
    """The mean of each unit."""
    counts: Ints


def totals_by_quality(counts: Ints) -> Ints:
    """Every base has exactly one cycle."""
    totals: Ints = counts[:, :, FIRST_CYCLE:].sum(axis=2)
    return totals


def format_report(counts: Ints, units: Sequence[str]) -> str:
    by_quality = totals_by_quality(counts)
    unit_rows: list[_Row] = []
    for unit, totals in zip(units, by_quality, strict=True):
        if totals.any():
            mean = mean_quality(totals.sum(axis=1))
            observations, errors = totals.sum().reshape(1), totals[:, 1].sum().reshape(1)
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
    """The counts of a report that GATK or `format_report` made with the default covariates."""
    unit_rows, covariate_rows = _rows_of(text, "RecalTable0", 6), _rows_of(text, "RecalTable2", 8)
    units = [row[0] for row in unit_rows]
    numbers = {unit: number for number, unit in enumerate(units)}
    columns = [_column_of(row[2], row[3]) for row in covariate_rows]
    longest_read = longest_read_of(max(columns, default=FIRST_CYCLE)) + 1
    counts = np.zeros((len(units), QUALITIES, column_count(max(longest_read, 0)), 2), np.int64)
    for (unit, quality, *_, observations, errors), column in zip(covariate_rows, columns, strict=True):
        wrong = round(float(errors))
        counts[numbers[unit], int(quality), column] = int(observations) - wrong, wrong
    return Report(units, np.array([float(row[3]) for row in unit_rows]), counts)


def _filled_cells(counts: Ints) -> list[list[int]]:
    """The indices, empirical quality, observations and errors of each cell that has any."""
    observations = counts.sum(axis=-1)
    filled = np.nonzero(observations)
    seen, errors = observations[filled], counts[..., 1][filled]
    rows: list[list[int]] = np.column_stack(
        [*filled, empirical_qualities(seen, errors, filled[1]), seen, errors]
    ).tolist()
    return rows


def _covariate_of(column: int) -> tuple[str, str]:
    if column < NO_CONTEXT:
        return CONTEXTS[column], "Context"
    earlier_cycles, is_second_mate = divmod(column - FIRST_CYCLE, 2)
    return ("-" if is_second_mate else "") + str(earlier_cycles + 1), "Cycle"


def _column_of(value: str, covariate: str) -> int:
    if covariate == "Context":
        return CONTEXTS.index(value)
    return FIRST_CYCLE + 2 * (abs(int(value)) - 1) + (int(value) < 0)


def _arguments(maximum_cycle: int) -> list[_Row]:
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
    """Sorted rows in columns of fixed width. Columns of numbers are set to the right."""
    names = header.split()
    rows = sorted(rows)
    columns = []
    for place, name in enumerate(names):
        cells = [_FORMATS[name] % row[place] for row in rows]
        width = max(map(len, [name, *cells]))
        pad = str.rjust if all(map(_NUMBER.fullmatch, set(cells))) else str.ljust
        columns.append([name.ljust(width), *(pad(cell, width) for cell in cells)])
    formats = ":".join(_FORMATS[name] for name in names)
    lines = [f"#:GATKTable:{len(names)}:{len(rows)}:{formats}:;", f"#:GATKTable:{title}"]
    return "\n".join([*lines, *map("  ".join, zip(*columns, strict=True))]) + "\n\n"


def _rows_of(text: str, table: str, width: int) -> list[list[str]]:
    _, found, rest = text.partition(f"#:GATKTable:{table}:\n")
    if not found:
        raise ValueError(f"the recalibration report has no {table}")
    # Only the first column, the unit, can hold spaces.
    return [line.strip().rsplit(maxsplit=width - 1) for line in rest.partition("\n\n")[0].splitlines()[1:]]
