"""The merged outputs of droplet libraries: all their cells in one file, and a summary for MultiQC."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.cell_matrix import CELL_COLUMNS, write_cells_h5ad
from mpirna.formats.tables import Column
from mpirna.report.samples import CELL_METRICS, SHARE
from mpirna.results.gene_tables import gene_columns
from mpirna.results.tables import Facts, Tables, sheet_columns


def write_cell_tables(genes: Ints, mito_contigs: Sequence[str], tables: Tables, h5ad: Path, summary: Path) -> None:
    """Write all libraries' cells to `h5ad`, and MultiQC's section to `summary`. For the first rank.

    `genes` are the numbers of the genes that have a row in the libraries' matrices.
    """
    study = tables.study
    out = tables.out
    samples = list(study.samples.values())
    columns = {"gene_id": study.genes.ids, **gene_columns(study.genes)}
    var: dict[str, Column] = {name: np.asarray(column)[genes] for name, column in columns.items()}
    of_samples = {"sample": [sample.name for sample in samples], **sheet_columns(study, ["sample", *CELL_COLUMNS])}

    def labels_of(row: int) -> dict[str, str]:
        return {name: str(column[row]) for name, column in of_samples.items()}

    libraries = (
        (labels_of(row), out.path / "samples" / sample.name / "filtered") for row, sample in enumerate(samples)
    )
    is_mito = np.isin(var["contig"], mito_contigs)
    write_cells_h5ad(out.local / "counts.h5ad", libraries, var, is_mito)
    shutil.move(out.local / "counts.h5ad", h5ad)
    section = _for_multiqc({sample.name: tables.facts[sample.number] for sample in samples})
    summary.write_text(json.dumps(section, indent=2))


def _for_multiqc(libraries: Mapping[str, Facts]) -> dict[str, object]:
    """Return MultiQC's custom content for a table with a row for each library."""
    share_format = {"format": "{:.1%}", "min": 0, "max": 1}
    count_format = {"format": "{:,.0f}"}
    headers = {
        key: {"title": metric.title, **(share_format if metric.scale is SHARE else count_format)}
        for key, metric in CELL_METRICS.items()
    }
    rows = {
        name: {key: facts[key] for key in CELL_METRICS if facts[key] is not None} for name, facts in libraries.items()
    }
    return {
        "id": "mpirna_cells",
        "section_name": "Cells",
        "description": "Droplet libraries, as counted by mpirna.",
        "plot_type": "table",
        "headers": headers,
        "data": rows,
    }
