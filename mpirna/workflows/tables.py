"""The matrix of gene counts, with qc.csv and the tools' summaries beside it."""

import shutil
from collections.abc import Mapping

import numpy as np

from mpirna.formats.h5ad import write_h5ad
from mpirna.formats.stock_logs import featurecounts_summary, star_log
from mpirna.formats.tables import Column, CountMatrix, write_counts_csv, write_qc_csv
from mpirna.workflows.output_folder import OutputFolder
from mpirna.workflows.study import Study


def write_gene_tables(matrix: CountMatrix, qc: Mapping[str, Column], study: Study, out: OutputFolder) -> None:
    genes, kept = study.genes, list(study.samples)
    obs = {name: _rows(column, kept) for name, column in qc.items() if name not in ("sample", "status", "error")}
    for title in dict.fromkeys(title for entry in study.entries for title in entry.notes):
        name = title.replace("/", "_")  # HDF5 would take it for a path
        while name in {*obs, "_index", "."}:
            name = f"sheet_{name}"
        obs[name] = [";".join(study.entries[number].notes[title]) for number in kept]
    var: dict[str, Column] = {"name": genes.names, "contig": genes.contigs, "biotype": genes.biotypes}
    write_h5ad(out.local / "counts.h5ad", matrix, obs, var | {"exon_length": genes.exon_lengths()})
    shutil.move(out.local / "counts.h5ad", out.staging)
    write_counts_csv(out.staging / "counts.csv", matrix)
    write_qc_csv(out.staging / "qc.csv", qc, study.failed)
    if summary := featurecounts_summary(qc, kept):
        (out.staging / "counts.summary").write_text(summary, encoding="utf-8")
    out.publish("counts.h5ad", "counts.summary", "qc.csv", "counts.csv")


def write_star_logs(qc: Mapping[str, Column], study: Study, out: OutputFolder) -> None:
    """For `count`. MultiQC needs a file for each sample."""
    logs, fresh = out.path / "logs" / "star", out.staging / "star"
    shutil.rmtree(logs, ignore_errors=True)
    if "star_other" in qc:
        fresh.mkdir()
        for sample in (sample for sample in study.samples.values() if sample.lanes):
            (fresh / f"{sample.name}.Log.final.out").write_text(star_log(qc, sample.number))
        fresh.rename(logs)


def _rows(column: Column, rows: list[int]) -> Column:
    return column[rows] if isinstance(column, np.ndarray) else [column[row] for row in rows]
