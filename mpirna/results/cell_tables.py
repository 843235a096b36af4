"""The merged outputs of droplet libraries: all their cells in one file, and a summary for MultiQC."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mpirna.formats.cells.layers import WITH_MULTIMAPPERS
from mpirna.formats.cells.matrix import CELL_COLUMNS, write_cells_h5ad
from mpirna.formats.tables import Column
from mpirna.genomics.organelles import mito_contigs
from mpirna.inputs.setup import CountSetup
from mpirna.report.metrics import CELL_METRICS, SHARE
from mpirna.results.gene_tables import gene_columns
from mpirna.results.tables import Facts, Tables, sheet_columns


def write_cell_tables(setup: CountSetup, tables: Tables, h5ad: Path, summary: Path) -> None:
    """Write all libraries' cells to `h5ad`, and MultiQC's section to `summary`. For the first rank."""
    study = tables.study
    out = tables.out
    samples = list(study.samples.values())
    var = _described_rows(setup)
    of_samples = {"sample": [sample.name for sample in samples], **sheet_columns(study, ["sample", *CELL_COLUMNS])}

    def labels_of(row: int) -> dict[str, str]:
        return {name: str(column[row]) for name, column in of_samples.items()}

    libraries = (
        (labels_of(row), out.path / "samples" / sample.name / "filtered") for row, sample in enumerate(samples)
    )
    is_gene = np.arange(len(setup.matrix_rows)) < len(setup.cell_genes)
    is_mito = np.isin(var["contig"], mito_contigs(setup.genome.names, setup.options.mito_contigs))
    layers = {layer: np.float32 if layer == WITH_MULTIMAPPERS else np.int32 for layer in setup.options.cell_layers}
    write_cells_h5ad(out.local / "counts.h5ad", libraries, var, layers, is_gene, is_mito)
    shutil.move(out.local / "counts.h5ad", h5ad)
    section = _for_multiqc({sample.name: tables.facts[sample.number] for sample in samples})
    summary.write_text(json.dumps(section, indent=2))


def _described_rows(setup: CountSetup) -> dict[str, Column]:
    """Return the columns that describe the genes, and after them any features."""
    genes = setup.study.genes
    columns = {"gene_id": genes.ids, **gene_columns(genes)}
    var: dict[str, Column] = {name: np.asarray(column)[setup.cell_genes] for name, column in columns.items()}
    if not setup.features:
        return var
    var = {
        name: np.append(column, np.zeros(len(setup.features), np.asarray(column).dtype)) for name, column in var.items()
    }
    ids, names, types = map(np.array, zip(*setup.matrix_rows, strict=True))
    return var | {"gene_id": ids, "name": names, "feature_types": types}


def _for_multiqc(libraries: Mapping[str, Facts]) -> dict[str, object]:
    """Return MultiQC's custom content for a table with a row for each library."""
    share_format = {"format": "{:.1%}", "min": 0, "max": 1}
    count_format = {"format": "{:,.0f}"}
    headers = {
        key: {"title": metric.title, **(share_format if metric.scale is SHARE else count_format)}
        for key, metric in CELL_METRICS.items()
        if any(key in facts for facts in libraries.values())
    }
    rows = {
        name: {key: facts[key] for key in CELL_METRICS if facts.get(key) is not None}
        for name, facts in libraries.items()
    }
    return {
        "id": "mpirna_cells",
        "section_name": "Cells",
        "description": "Droplet libraries, as counted by mpirna.",
        "plot_type": "table",
        "headers": headers,
        "data": rows,
    }
