"""The tables of all samples: qc.csv, and the matrices of counts with the tools' summaries."""

import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.h5ad import write_h5ad
from mpirna.formats.stock_logs import featurecounts_summary, star_log
from mpirna.formats.tables import (
    Column,
    CountMatrix,
    as_text,
    write_counts_csv,
    write_exon_counts_csv,
    write_qc_csv,
    write_table,
)
from mpirna.genomics.genes import Genes
from mpirna.inputs.study import Study
from mpirna.results.checkpoints import Checkpoint
from mpirna.results.names import GENE_TABLES, VARIANT_TABLE, star_log_name
from mpirna.results.output_folder import OutputFolder

Facts = Mapping[str, Any]
"""What the stages have found of one sample."""


def qc_table(study: Study, facts: Mapping[int, Facts], columns: Sequence[str]) -> dict[str, Column]:
    """A row for every sample, failed or not, with those of the `columns` that any has. `tool_*` stands for several."""
    rows = [
        {"sample": entry.name, "status": "failed" if number in study.failed else "ok", **facts.get(number, {})}
        | {"error": study.failed.get(number, "").replace("\n", " ")}
        for number, entry in enumerate(study.entries)
    ]
    present = dict.fromkeys(name for row in rows for name in row)
    names = dict.fromkeys(name for pattern in columns for name in present if fnmatchcase(name, pattern))
    return {name: _column([row.get(name) for row in rows]) for name in names}


def write_tables(qc: Mapping[str, Column], genes: CountMatrix | None, study: Study, out: OutputFolder) -> None:
    """For the first rank."""
    write_qc_csv(out.staging / "qc.csv", qc, study.failed)
    if genes is None:
        return out.publish("qc.csv")
    _write_h5ad(genes, qc, study, out)
    write_counts_csv(out.staging / "counts.csv", genes)
    _write_descriptions(genes, study, out)
    if summary := featurecounts_summary(qc, list(study.samples)):
        (out.staging / "counts.summary").write_text(summary, encoding="utf-8")
    out.publish(*GENE_TABLES)
    out.publish("qc.csv")


def write_exon_table(ids: Sequence[str], columns: Iterable[Ints], study: Study, out: OutputFolder) -> None:
    names = [sample.name for sample in study.samples.values()]
    write_exon_counts_csv(out.staging / "exon_counts.csv", names, ids, columns, out.local / "exons.h5")
    out.publish("exon_counts.csv")


def write_variant_table(samples: Iterable[Checkpoint], out: OutputFolder) -> None:
    """All samples' own tables, under one header."""
    with out.staged(VARIANT_TABLE).open("wb") as file:
        for own in samples:
            with own.place.result(VARIANT_TABLE).open("rb") as table:
                header = table.readline()
                file.write(b"" if file.tell() else header)
                shutil.copyfileobj(table, file)
    out.publish(VARIANT_TABLE)


def write_star_logs(qc: Mapping[str, Column], study: Study, out: OutputFolder) -> None:
    """For `count`. MultiQC needs a file for each sample."""
    aligned = [sample for sample in study.samples.values() if sample.lanes and "star_other" in qc]
    for sample in aligned:
        out.staged(star_log_name(sample.name)).write_text(star_log(qc, sample.number))
    out.publish_logs(star_log_name(sample.name) for sample in aligned)


def sheet_columns(study: Study, taken: Collection[str], for_hdf5: bool = True) -> dict[str, Column]:
    """Its own, for the samples that have not failed, under names that are not `taken`."""
    columns: dict[str, Column] = {}
    for title in dict.fromkeys(title for entry in study.entries for title in entry.notes):
        name = title.replace("/", "_") if for_hdf5 else title  # HDF5 would take it for a path
        while name in {*taken, *columns, "_index", "."}:
            name = f"sheet_{name}"
        columns[name] = [";".join(study.entries[number].notes[title]) for number in study.samples]
    return columns


def gene_columns(genes: Genes) -> dict[str, Column]:
    return {
        "name": genes.names,
        "contig": genes.contigs,
        "biotype": genes.biotypes,
        "exon_length": genes.exon_lengths(),
    }


def _write_descriptions(matrix: CountMatrix, study: Study, out: OutputFolder) -> None:
    """Of the matrix's rows and columns, and its transcripts per million."""
    genes, lengths, notes = study.genes, study.genes.exon_lengths(), sheet_columns(study, ["sample"], for_hdf5=False)
    rows = zip(genes.ids, genes.names, genes.biotypes, genes.contigs, genes.places(), lengths.tolist(), strict=True)
    header = ("gene_id", "name", "biotype", "contig", "start", "end", "strand", "length")
    write_table(out.staged("genes.csv"), header, ((*row[:4], *row[4], row[5]) for row in rows))
    names = map(as_text, matrix.sample_names)  # As in the matrix, even if they are numbers.
    write_table(out.staged("samples.csv"), ["sample", *notes], zip(names, *notes.values(), strict=True))
    rates, owners = matrix.counts / lengths[matrix.genes], matrix.owners()
    write_counts_csv(out.staged("tpm.csv"), matrix, 1e6 * rates / np.bincount(owners, rates)[owners])


def _write_h5ad(matrix: CountMatrix, qc: Mapping[str, Column], study: Study, out: OutputFolder) -> None:
    genes, kept = study.genes, list(study.samples)
    # The sheet's columns keep their names before those that follow `error`.
    left_out = {"sample", "status", "error", *sheet_columns(study, []).keys() & list(qc)[list(qc).index("error") :]}
    obs = {name: _rows(column, kept) for name, column in qc.items() if name not in left_out}
    write_h5ad(out.local / "counts.h5ad", matrix, obs | sheet_columns(study, obs), gene_columns(genes))
    shutil.move(out.local / "counts.h5ad", out.staging)


def _column(values: Sequence[Any]) -> Column:
    if any(isinstance(value, str) for value in values):
        return [value or "" for value in values]
    return np.array([np.nan if value is None else value for value in values])


def _rows(column: Column, rows: list[int]) -> Column:
    return column[rows] if isinstance(column, np.ndarray) else [column[row] for row in rows]
