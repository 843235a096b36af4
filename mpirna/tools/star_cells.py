"""Calling cells in a finished matrix, with stock STAR."""

import shutil
from collections.abc import Collection

import numpy as np
from scipy import sparse

from mpirna.formats.arrays import Ints
from mpirna.formats.cell_matrix import CellMatrix, write_matrix
from mpirna.tools.plugins import Tool


def called_cells(star: Tool, matrix: CellMatrix, cores: Collection[int]) -> Ints:
    """Return the rows of the matrix that STARsolo's EmptyDrops_CR takes for cells."""
    if not matrix.counts.nnz:
        return np.empty(0, np.int64)
    folder = star.work_folder()
    barcode_count, gene_count = matrix.counts.shape
    # STAR overlooks the last barcode of a matrix that it reads from a file, so an empty one comes last.
    counts = np.append(matrix.counts.data, np.int32(0))
    genes = np.append(matrix.counts.indices, np.int32(0))
    starts = np.append(matrix.counts.indptr, matrix.counts.indptr[-1:] + 1)
    with (folder / "matrix.mtx").open("wb") as file:
        write_matrix(file, sparse.csc_array((counts, genes, starts), (gene_count, barcode_count + 1)))
    # The copies are freed before STAR needs the memory.
    del counts, genes
    # Each barcode is named by its row, so STAR's list of cells is a list of rows.
    (folder / "barcodes.tsv").write_text("\n".join(map(str, range(barcode_count + 1))))
    (folder / "features.tsv").write_text("-\n" * gene_count)
    mode = ["--runMode", "soloCellFiltering", ".", "cells/", "--soloCellFilter", "EmptyDrops_CR"]
    star.run([star.path, *mode], folder, cores)
    rows = np.array((folder / "cells" / "barcodes.tsv").read_text().split(), np.int64)
    shutil.rmtree(folder)
    return rows
