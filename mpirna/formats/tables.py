"""Tables of counts, the QC table and other tables, as CSV."""

import csv
import io
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

import h5py
import numpy as np

from mpirna.formats.arrays import Floats, Ints

Column = Sequence[str] | Ints | Floats
_CELLS_AT_ONCE = 2_000_000
_HARMLESS = re.compile(r"[+-][\d.]*([eE][+-]?\d+)?")
"""A strand or a signed number, which starts like a formula but is none."""


def write_exon_counts_csv(
    path: Path, samples: Sequence[str], exons: Sequence[str], columns: Iterable[Ints], scratch: Path
) -> None:
    """Write a table of exons by samples, from a column of counts for each sample.

    A large cohort's counts do not fit in memory, so they are transposed in the file `scratch`.
    """
    with h5py.File(scratch, "w") as file:
        table = file.create_dataset("counts", (len(samples), len(exons)), np.int64)
        for number, column in enumerate(columns):
            table[number] = column
        exons_at_once = max(1, _CELLS_AT_ONCE // max(1, len(samples)))

        def rows() -> Iterator[Iterable[str]]:
            for start in range(0, len(exons), exons_at_once):
                for row in table[:, start : start + exons_at_once].T.tolist():
                    yield map(str, row)

        write_numbers_csv(path, "exon_id", samples, exons, rows())
    scratch.unlink()


def write_numbers_csv(
    path: Path, title: str, samples: Sequence[str], ids: Sequence[str], rows: Iterable[Iterable[str]]
) -> None:
    """Write a CSV file with a column for each sample, and a row of numbers for each of the `ids`."""
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow([title, *map(as_text, samples)])
        for name, row in zip(ids, rows, strict=True):
            # Numbers need no quotes, and joining them is many times as fast as the csv module.
            file.write(",".join([_quoted(as_text(name)), *row]) + "\n")


def _quoted(cell: str) -> str:
    """Return the cell with the quotation marks that CSV needs, if any."""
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
        if isinstance(value, float):
            # Only NaN differs from itself.
            return f"{value:.4g}" if value == value else None
        if isinstance(value, str) and not _HARMLESS.fullmatch(value):
            return as_text(value)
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
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
