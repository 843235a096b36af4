"""Matrices of cells by genes: Cell Ranger's three files, and all libraries' cells as AnnData."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from isal import igzip
from scipy import io, sparse

from mpirna.formats.arrays import Ints, Mask
from mpirna.formats.barcodes import as_text
from mpirna.formats.count_matrix import H5AD_VERSION
from mpirna.formats.tables import Column

CELL_COLUMNS = ("barcode", "molecules", "genes", "mito_share")
_BARCODES_AT_ONCE = 1 << 16
_HDF5_CHUNK_ENTRIES = 1 << 16


@dataclass(frozen=True)
class CellMatrix:
    """A sparse matrix of molecule counts, cells by genes."""

    cells: Ints
    """The codes of the cells' barcodes, sorted."""
    counts: Any
    """A csr_array with a row for each cell."""

    @classmethod
    def of(cls, cells: Ints, sizes: Ints, genes: Ints, molecules: Ints, gene_count: int) -> Self:
        """Build the matrix from cells in any order. Cell i has the next `sizes[i]` of `genes` and `molecules`."""
        starts = np.cumsum(np.append(0, sizes)).astype(sparse.get_index_dtype(maxval=len(genes)))
        order = np.argsort(cells)
        sorted_cells = cells[order]
        unsorted_counts = sparse.csr_array((molecules, genes, starts), (len(cells), gene_count))
        return cls(sorted_cells, unsorted_counts[order])

    def take(self, which: Ints | Mask) -> "CellMatrix":
        """Return a matrix of only these cells."""
        return CellMatrix(self.cells[which], self.counts[which])

    def write(
        self, files: Sequence[Path], features: Sequence[tuple[str, str]], columns: Ints, barcode_length: int
    ) -> None:
        """Write Cell Ranger's three `files`: the matrix of genes by barcodes, the features, and the barcodes.

        `features` has each gene's ID and name. `columns` has the sorted codes of all barcodes that get a column, and
        must include the cells.
        """
        starts = np.zeros(len(columns) + 1, self.counts.indptr.dtype)
        starts[np.searchsorted(columns, self.cells) + 1] = np.diff(self.counts.indptr)
        np.cumsum(starts, out=starts)
        csc_arrays = (self.counts.data, self.counts.indices, starts)
        with _create_gzip(files[0]) as matrix, _create_gzip(files[1]) as genes, _create_gzip(files[2]) as barcodes:
            write_matrix(matrix, sparse.csc_array(csc_arrays, (len(features), len(columns))))
            genes.write("".join(f"{gene}\t{name}\tGene Expression\n" for gene, name in features).encode())
            for start in range(0, len(columns), _BARCODES_AT_ONCE):
                codes = columns[start : start + _BARCODES_AT_ONCE]
                barcodes.write(as_text(codes, barcode_length, after=b"\n").tobytes())


def write_matrix(file: Any, matrix: Any) -> None:
    """Write a sparse matrix of integers in Matrix Market format."""
    io.mmwrite(file, matrix, field="integer", symmetry="general")


def _create_gzip(path: Path) -> Any:
    return igzip.IGzipFile(path, "wb", compresslevel=1, mtime=0)


def write_cells_h5ad(
    path: Path, libraries: Iterable[tuple[Mapping[str, str], Path]], var: Mapping[str, Column], is_mito: Mask
) -> None:
    """Write the cells of all libraries as one AnnData file.

    Each library comes with its columns for `obs` and the folder of its filtered matrix. Only one library's matrix is
    in memory at a time.
    """
    # These two take a second to import, which only one rank need spend.
    import anndata
    import pandas as pd

    genes = pd.DataFrame(var).set_index("gene_id").rename_axis(None)
    frames = []
    anndata.AnnData(var=genes, uns={"mpirna_format_version": H5AD_VERSION}).write_h5ad(path)
    with h5py.File(path, "r+") as file:
        empty = sparse.csr_matrix((0, len(genes)), dtype=np.int32)
        storage = {
            "indptr_dtype": "int64",
            "compression": "gzip",
            "compression_opts": 1,
            "chunks": (_HDF5_CHUNK_ENTRIES,),
        }
        anndata.io.write_elem(file, "X", empty, dataset_kwargs=storage)

        for columns, folder in libraries:
            with igzip.open(folder / "matrix.mtx.gz") as matrix, igzip.open(folder / "barcodes.tsv.gz", "rt") as lines:
                counts = sparse.csr_matrix(io.mmread(matrix).T, dtype=np.int32)
                barcodes = lines.read().split()
            anndata.io.sparse_dataset(file["X"]).append(counts)

            molecules = counts @ np.ones(len(genes), np.int64)
            mito_molecules = counts @ is_mito.astype(np.int64)
            mito_share = mito_molecules / (molecules if is_mito.any() else np.nan)
            detected_genes = np.diff(counts.indptr)
            figures = dict(zip(CELL_COLUMNS, (barcodes, molecules, detected_genes, mito_share), strict=True))
            cell_names = [f"{barcode}-{columns['sample']}" for barcode in barcodes]
            frames.append(pd.DataFrame({**columns, **figures}, cell_names))

        cells = pd.concat(frames or [pd.DataFrame(index=pd.Index([], dtype=str))])
        categories = {name: "category" for name in cells if cells[name].dtype == object and name != "barcode"}
        anndata.io.write_elem(file, "obs", cells.astype(categories))
