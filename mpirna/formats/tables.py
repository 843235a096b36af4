"""The count matrix and the QC table, as CSV."""

import csv
import io
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise, starmap
from pathlib import Path

import h5py
import numpy as np

from mpirna.formats.arrays import Floats, Ints

Column = Sequence[str] | Ints | Floats
_CELLS_AT_ONCE = 2_000_000
_HARMLESS = re.compile(r"[+-][\d.]*([eE][+-]?\d+)?")
"""A strand or a number."""


@dataclass(frozen=True)
class CountMatrix:
    """Sparse: sample s has `counts[starts[s]:starts[s + 1]]` of the `genes` at the same places."""

    sample_names: Sequence[str]
    gene_ids: Sequence[str]
    starts: Ints
    genes: Ints
    counts: Ints

    @classmethod
    def of(cls, sample_names: Sequence[str], gene_ids: Sequence[str], counts: Sequence[Ints]) -> "CountMatrix":
        """Each sample's `counts` have two rows: the genes that have reads, and how many."""
        starts = np.cumsum([0, *(entries.shape[1] for entries in counts)])
        return cls(sample_names, gene_ids, starts, *np.hstack([np.empty((2, 0), np.int64), *counts]))

    def owners(self) -> Ints:
        """The sample of each of the `counts`."""
        return np.repeat(np.arange(len(self.sample_names)), np.diff(self.starts))


def write_counts_csv(path: Path, matrix: CountMatrix, instead: Floats | None = None) -> None:
    """Genes by samples. Other numbers can stand `instead` of the counts."""
    values, style = (matrix.counts, "{}") if instead is None else (instead, "{:.6g}")
    order = np.argsort(matrix.genes, kind="stable")
    edges = np.cumsum([0, *np.bincount(matrix.genes, minlength=len(matrix.gene_ids))]).tolist()
    zeros = np.full(len(matrix.sample_names), "0", object)

    def row_of(start: int, stop: int) -> Iterable[str]:
        row, places = zeros.copy(), order[start:stop]
        row[np.searchsorted(matrix.starts, places, side="right") - 1] = list(map(style.format, values[places].tolist()))
        return list(row.tolist())

    _write_rows(path, "gene_id", matrix.sample_names, matrix.gene_ids, starmap(row_of, pairwise(edges)))


def write_exon_counts_csv(
    path: Path, samples: Sequence[str], exons: Sequence[str], columns: Iterable[Ints], scratch: Path
) -> None:
    """Exons by samples. A large cohort's do not fit in memory, so they are turned in a file, `scratch`."""
    with h5py.File(scratch, "w") as file:
        table = file.create_dataset("counts", (len(samples), len(exons)), np.int64)
        for number, column in enumerate(columns):
            table[number] = column
        step = max(1, _CELLS_AT_ONCE // max(1, len(samples)))
        rows = (map(str, row) for at in range(0, len(exons), step) for row in table[:, at : at + step].T.tolist())
        _write_rows(path, "exon_id", samples, exons, rows)
    scratch.unlink()


def _write_rows(
    path: Path, title: str, samples: Sequence[str], ids: Sequence[str], rows: Iterable[Iterable[str]]
) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow([title, *map(as_text, samples)])
        for name, row in zip(ids, rows, strict=True):
            # Numbers need no quotes, and joining them is many times as fast as the csv module.
            file.write(",".join([_quoted(as_text(name)), *row]) + "\n")


def _quoted(cell: str) -> str:
    csv.writer(line := io.StringIO()).writerow([cell])
    return line.getvalue().removesuffix("\r\n")


def write_qc_csv(path: Path, columns: Mapping[str, Column], failed: Container[int]) -> None:
    """A `failed` row has no numbers, and NaN is an empty cell."""

    def cell(value: object, row: int) -> str:
        if isinstance(value, str):
            return as_text(value)
        if row in failed or value != value:
            return ""
        return (f"{value:.0f}" if value.is_integer() else f"{value:.6g}") if isinstance(value, float) else str(value)

    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(
            [cell(column[row], row) for column in columns.values()] for row in range(len(columns["sample"]))
        )


def write_table(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]], separator: str = ",") -> None:
    """NaN and None are empty cells."""

    def cell(value: object) -> object:
        if isinstance(value, float):
            return f"{value:.4g}" if value == value else None
        return as_text(value) if isinstance(value, str) and not _HARMLESS.fullmatch(value) else value

    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator="\n")
        writer.writerows(map(cell, row) for row in chain([header], rows))


def read_qc_csv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return [{name: _from_text(cell) for name, cell in row.items()} for row in csv.DictReader(file, restval="")]


def _from_text(cell: str) -> str:
    return cell[1:] if cell and as_text(cell[1:]) == cell else cell


def as_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
