"""Calling cells in a finished matrix, with stock STAR."""

import shutil
from collections.abc import Collection

import numpy as np
from scipy import sparse

from mpirna.formats.arrays import Ints
from mpirna.formats.cell_matrix import CellMatrix, write_matrix
from mpirna.tools.plugins import Tool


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
