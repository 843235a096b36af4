"""Tables of counts, the QC table and other tables, as CSV."""

import csv
import io
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path

import h5py
import numpy as np

from mpirna.formats.arrays import Floats, Ints

Column = Sequence[str] | Ints | Floats
EntriesOf = Callable[[slice], tuple[Ints, Ints, Ints | Floats]]
"""For some rows of a table, it gives the row among those, the column and the value of each cell that is not zero."""
MAX_SAMPLES_IN_CSV = 1000
"""With more samples, a table of transcripts or junctions is nearly all zeros, and too large as text."""
_CELLS_AT_ONCE = 2_000_000
_ROWS_AT_ONCE = 10_000
_FORMULA_STARTS = ("=", "+", "-", "@")
_SPECIAL_IN_CSV = re.compile(r'[,"\r\n]')
_HARMLESS = re.compile(r"[+-][\d.]*([eE][+-]?\d+)?")
"""A strand or a signed number, which starts like a formula but is none."""


class WideTable:
    """A table that comes sample by sample, and is written with a column for each sample.

    A large cohort's does not fit in memory, so it is transposed in a file on scratch.
    """

    def __init__(self, scratch: Path, samples: Sequence[str], ids: Sequence[str]) -> None:
        self._scratch = scratch
        self._samples = samples
        self._ids = ids
        self._file = h5py.File(scratch, "w")
        self._table = self._file.create_dataset("table", (len(samples), len(ids)), np.float64)
        self._added = 0

    def add(self, column: Ints | Floats) -> None:
        """Add the next sample's numbers."""
        self._table[self._added] = column
        self._added += 1

    def write_csv(self, path: Path, title: str, style: str = "{:.0f}", in_place_of_nan: Floats | None = None) -> None:
        """Write the table with its numbers in this style, and remove the file on scratch.

        `in_place_of_nan` has a number for each row.
        """

        def entries_of(rows: slice) -> tuple[Ints, Ints, Floats]:
            numbers = self._table[:, rows].T
            if in_place_of_nan is not None:
                numbers = np.where(np.isnan(numbers), in_place_of_nan[rows, None], numbers)
            row_indices, column_indices = np.nonzero(numbers)
            return row_indices, column_indices, numbers[row_indices, column_indices]

        write_numbers_csv(path, title, self._samples, self._ids, entries_of, style)
        self._file.close()
        self._scratch.unlink()


def write_numbers_csv(
    path: Path, title: str, samples: Sequence[str], ids: Sequence[str], entries_of: EntriesOf, style: str
) -> None:
    """Write a CSV file with a column for each sample, and a row of numbers in this style for each of the `ids`."""
    rows_at_once = min(_ROWS_AT_ONCE, 1 + _CELLS_AT_ONCE // max(1, len(samples)))
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow([title, *map(as_text, samples)])
        for start in range(0, len(ids), rows_at_once):
            names = ids[start : start + rows_at_once]
            rows, columns, numbers = entries_of(slice(start, start + len(names)))
            cells = np.full((len(names), 1 + len(samples)), "0", object)
            cells[:, 0] = [_quoted(as_text(name)) for name in names]
            cells[rows, 1 + columns] = list(map(style.format, numbers.tolist()))
            # Numbers need no quotes, and joining them is many times as fast as the csv module.
            file.write("\n".join(map(",".join, cells.tolist())) + "\n")


def _quoted(cell: str) -> str:
    """Return the cell with the quotation marks that CSV needs, if any."""
    if not _SPECIAL_IN_CSV.search(cell):
        return cell
    line = io.StringIO()
    csv.writer(line).writerow([cell])
    return line.getvalue().removesuffix("\r\n")


def write_qc_csv(path: Path, columns: Mapping[str, Column], failed: Container[int]) -> None:
    """Write the QC table. NaN becomes an empty cell, and so does every number in a row that is in `failed`."""

    def cell(value: object, row: int) -> str:
        if isinstance(value, str):
            return as_text(value)
        # Only NaN differs from itself.
        if row in failed or value != value:
            return ""
        if isinstance(value, float):
            return f"{value:.0f}" if value.is_integer() else f"{value:.6g}"
        return str(value)

    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        for row in range(len(columns["sample"])):
            writer.writerow([cell(column[row], row) for column in columns.values()])


def write_table(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]], separator: str = ",") -> None:
    """Write a table with a header. NaN and None become empty cells."""

    def cell(value: object) -> object:
        if isinstance(value, str):
            is_formula = value.startswith(_FORMULA_STARTS) and not _HARMLESS.fullmatch(value)
            return as_text(value) if is_formula else value
        if isinstance(value, float):
            # Only NaN differs from itself.
            return f"{value:.4g}" if value == value else None
        return value

    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator="\n")
        writer.writerows(map(cell, row) for row in chain([header], rows))


def read_qc_csv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return [{name: _from_text(cell) for name, cell in row.items()} for row in csv.DictReader(file, restval="")]


def _from_text(cell: str) -> str:
    """Remove the apostrophe that `as_text` added, if it added one."""
    return cell[1:] if cell and as_text(cell[1:]) == cell else cell


def as_text(text: str) -> str:
    """Put an apostrophe before text that starts like a formula, since a spreadsheet would run it."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text
