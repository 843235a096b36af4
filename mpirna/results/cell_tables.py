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
    """`genes` are the numbers of those that have a row in the libraries' matrices. For the first rank."""
    study = tables.study
    out = tables.out
    samples = list(study.samples.values())
    columns = {"gene_id": study.genes.ids, **gene_columns(study.genes)}
    var: dict[str, Column] = {name: np.asarray(column)[genes] for name, column in columns.items()}
    of_samples = {"sample": [sample.name for sample in samples], **sheet_columns(study, ["sample", *CELL_COLUMNS])}
    libraries = (
        ({name: str(own[row]) for name, own in of_samples.items()}, out.path / "samples" / sample.name / "filtered")
        for row, sample in enumerate(samples)
    )
    write_cells_h5ad(out.local / "counts.h5ad", libraries, var, np.isin(var["contig"], mito_contigs))
    shutil.move(out.local / "counts.h5ad", h5ad)
    section = _for_multiqc({sample.name: tables.facts[sample.number] for sample in samples})
    summary.write_text(json.dumps(section, indent=2))


def _for_multiqc(libraries: Mapping[str, Facts]) -> dict[str, object]:
    share, count = {"format": "{:.1%}", "min": 0, "max": 1}, {"format": "{:,.0f}"}
    return {
        "id": "mpirna_cells",
        "section_name": "Cells",
        "description": "Droplet libraries, as counted by mpirna.",
        "plot_type": "table",
        "headers": {
            key: {"title": own.title, **(share if own.scale is SHARE else count)} for key, own in CELL_METRICS.items()
        },
        "data": {
            name: {key: own[key] for key in CELL_METRICS if own[key] is not None} for name, own in libraries.items()
        },
    }
