"""qc.csv, and what the stages get when they write their merged outputs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from mpirna.formats.arrays import Floats
from mpirna.formats.tables import Column, write_qc_csv
from mpirna.inputs.study import Study
from mpirna.results.names import QC_TABLE
from mpirna.results.output_folder import OutputFolder

Facts = Mapping[str, Any]
"""What the stages have found of one sample."""


@dataclass(frozen=True)
class Tables:
    """All that merged outputs are made from, beside a stage's own checkpoints. It is on the first rank."""

    study: Study
    out: OutputFolder
    facts: Mapping[int, Facts]
    """The facts of each sample that has not failed."""
    qc: Mapping[str, Column]
    """The columns of qc.csv, with a row for every sample."""
    relations: dict[str, Floats] = field(default_factory=dict)
    """Stages add arrays to it that relate the samples to one another, for qc.h5 and the report."""

    def write_qc(self) -> None:
        write_qc_csv(self.out.staged(QC_TABLE), self.qc, self.study.failed)
        self.out.publish(QC_TABLE)


def qc_table(study: Study, facts: Mapping[int, Facts], columns: Sequence[str]) -> dict[str, Column]:
    """Return those of the `columns` that any sample has. A name such as `star_*` stands for several."""
    rows = []
    for number, entry in enumerate(study.entries):
        row = {"sample": entry.name, "status": "failed" if number in study.failed else "ok"}
        if not entry.gvcf:
            row["layout"] = study.layout_of(number)
        error = study.failed.get(number, "").replace("\n", " ")
        rows.append({**row, **facts.get(number, {}), "error": error})
    present = dict.fromkeys(name for row in rows for name in row)
    names = dict.fromkeys(name for pattern in columns for name in present if fnmatchcase(name, pattern))
    return {name: _column([row.get(name) for row in rows]) for name in names}


def with_zeros(facts: Mapping[int, Facts], prefix: str) -> dict[int, Facts]:
    """Give every sample all totals with this prefix. A tool that ran reports none for a sample without reads."""
    zeros = {name: 0 for found in facts.values() for name in found if name.startswith(prefix)}
    return {number: {**zeros, **found} for number, found in facts.items()}


def sheet_columns(study: Study, taken: Collection[str], for_hdf5: bool = True) -> dict[str, Column]:
    """Return the sheet's own columns for the samples that have not failed, under names that are not `taken`."""
    columns: dict[str, Column] = {}
    for title in dict.fromkeys(title for entry in study.entries for title in entry.notes):
        # HDF5 would take a name with a slash for a path.
        name = title.replace("/", "_") if for_hdf5 else title
        while name in {*taken, *columns, "_index", "."}:
            name = f"sheet_{name}"
        columns[name] = [";".join(study.entries[number].notes[title]) for number in study.samples]
    return columns


def _column(values: Sequence[Any]) -> Column:
    """Return the values as text if any is a string, and else as numbers. A missing one becomes "" or NaN."""
    if any(isinstance(value, str) for value in values):
        return [value or "" for value in values]
    return np.array([np.nan if value is None else value for value in values])
