"""What stock STAR does for droplets: clipping reads and naming their genes, and calling cells in a finished matrix."""

import shutil
from collections.abc import Collection, Sequence

import numpy as np
from scipy import sparse

from mpirna.formats.arrays import Ints
from mpirna.formats.cell_matrix import CellMatrix, write_matrix
from mpirna.tools.plugins import Tool

_LEAST_SCORE = 30
_AS_CELL_RANGER = {"--clipAdapterType": "CellRanger4", "--outFilterScoreMin": str(_LEAST_SCORE)}


def shortest_cdna(given: Sequence[str]) -> int:
    """No shorter read can reach the score that an alignment needs, unless the `given` arguments set another."""
    return 0 if _is_set("--outFilterScoreMin", given) else _LEAST_SCORE


def _is_set(option: str, given: Sequence[str]) -> bool:
    return any(word.partition("=")[0] == option for word in given)


def tagging_arguments(barcode: range, umi: range, strandedness: str, introns: bool, given: Sequence[str]) -> list[str]:
    """With them STAR counts nothing, and so holds no list and no reads. The `given` arguments override ours."""
    options = {name: value for name, value in _AS_CELL_RANGER.items() if not _is_set(name, given)}
    options |= {"--soloType": "CB_samTagOut", "--soloCBwhitelist": "None", "--soloCBmatchWLtype": "Exact"}
    options |= {"--soloCBstart": str(barcode.start + 1), "--soloCBlen": str(len(barcode))}
    options |= {"--soloUMIstart": str(umi.start + 1), "--soloUMIlen": str(len(umi)), "--soloBarcodeReadLength": "0"}
    options |= {"--soloStrand": strandedness.title(), "--soloFeatures": "GeneFull" if introns else "Gene"}
    tags = ["--outSAMattributes", "NH", "HI", "AS", "nM", "CR", "CY", "UR", "GX"]
    return [*(word for pair in options.items() for word in pair), *tags]


def called_cells(star: Tool, matrix: CellMatrix, cores: Collection[int]) -> Ints:
    """The rows that STARsolo's EmptyDrops_CR takes for cells."""
    if not matrix.counts.nnz:
        return np.empty(0, np.int64)
    folder, (cells, genes) = star.work_folder(), matrix.counts.shape
    # STAR overlooks the last barcode of a matrix that it reads from a file, so an empty one comes last.
    entries = np.append(matrix.counts.data, np.int32(0)), np.append(matrix.counts.indices, np.int32(0))
    starts = np.append(matrix.counts.indptr, matrix.counts.indptr[-1:] + 1)
    with (folder / "matrix.mtx").open("wb") as file:
        write_matrix(file, sparse.csc_array((*entries, starts), (genes, cells + 1)))
    del entries
    (folder / "barcodes.tsv").write_text("\n".join(map(str, range(cells + 1))))
    (folder / "features.tsv").write_text("-\n" * genes)
    mode = ["--runMode", "soloCellFiltering", ".", "cells/", "--soloCellFilter", "EmptyDrops_CR"]
    star.run([star.path, *mode], folder, cores)
    rows = np.array((folder / "cells" / "barcodes.tsv").read_text().split(), np.int64)
    shutil.rmtree(folder)
    return rows
