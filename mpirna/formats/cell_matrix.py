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
from mpirna.formats.h5ad import FORMAT_VERSION
from mpirna.formats.tables import Column

CELL_COLUMNS = ("barcode", "molecules", "genes", "mito_share")
_BARCODES_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class CellMatrix:
    cells: Ints
    """Their barcodes' codes, in order."""
    counts: Any
    """A csr_array with a row for each."""

    @classmethod
    def of(cls, cells: Ints, sizes: Ints, genes: Ints, molecules: Ints, gene_count: int) -> Self:
        """The cells come in any order, each with so many of the entries."""
        starts = np.cumsum(np.append(0, sizes)).astype(sparse.get_index_dtype(maxval=len(genes)))
        order = np.argsort(cells)
        return cls(cells[order], sparse.csr_array((molecules, genes, starts), (len(cells), gene_count))[order])

    def take(self, which: Ints | Mask) -> "CellMatrix":
        return CellMatrix(self.cells[which], self.counts[which])

    def write(self, files: Sequence[Path], features: Sequence[tuple[str, str]], columns: Ints, bases: int) -> None:
        """The matrix, its `features` with their names, and the barcodes of `columns`, among which the cells are."""
        starts = np.zeros(len(columns) + 1, self.counts.indptr.dtype)
        starts[np.searchsorted(columns, self.cells) + 1] = np.diff(self.counts.indptr)
        parts = self.counts.data, self.counts.indices, np.cumsum(starts, out=starts)
        with _packed(files[0]) as matrix, _packed(files[1]) as genes, _packed(files[2]) as barcodes:
            write_matrix(matrix, sparse.csc_array(parts, (len(features), len(columns))))
            genes.write("".join(f"{gene}\t{name}\tGene Expression\n" for gene, name in features).encode())
            for at in range(0, len(columns), _BARCODES_AT_ONCE):
                barcodes.write(as_text(columns[at : at + _BARCODES_AT_ONCE], bases, after=b"\n").tobytes())


def write_matrix(file: Any, matrix: Any) -> None:
    io.mmwrite(file, matrix, field="integer", symmetry="general")


def _packed(path: Path) -> Any:
    return igzip.IGzipFile(path, "wb", compresslevel=1, mtime=0)


def write_cells_h5ad(
    path: Path, libraries: Iterable[tuple[Mapping[str, str], Path]], var: Mapping[str, Column], is_mito: Mask
) -> None:
    """Each library comes with its columns for `obs` and its filtered folder. Only one is in memory at a time."""
    import anndata  # These two take a second to import, which only one rank need spend.
    import pandas as pd

    genes, frames = pd.DataFrame(var).set_index("gene_id").rename_axis(None), []
    anndata.AnnData(var=genes, uns={"mpirna_format_version": FORMAT_VERSION}).write_h5ad(path)
    with h5py.File(path, "r+") as file:
        none = sparse.csr_matrix((0, len(genes)), dtype=np.int32)
        storage = {"indptr_dtype": "int64", "compression": "gzip", "compression_opts": 1, "chunks": (1 << 16,)}
        anndata.io.write_elem(file, "X", none, dataset_kwargs=storage)
        for columns, folder in libraries:
            with igzip.open(folder / "matrix.mtx.gz") as matrix, igzip.open(folder / "barcodes.tsv.gz", "rt") as lines:
                counts, barcodes = sparse.csr_matrix(io.mmread(matrix).T, dtype=np.int32), lines.read().split()
            anndata.io.sparse_dataset(file["X"]).append(counts)
            molecules = counts @ np.ones(len(genes), np.int64)
            mito_share = counts @ is_mito.astype(np.int64) / (molecules if is_mito.any() else np.nan)
            figures = dict(zip(CELL_COLUMNS, (barcodes, molecules, np.diff(counts.indptr), mito_share), strict=True))
            frames.append(pd.DataFrame({**columns, **figures}, [f"{own}-{columns['sample']}" for own in barcodes]))
        cells = pd.concat(frames or [pd.DataFrame(index=pd.Index([], dtype=str))])
        texts = {name: "category" for name in cells if cells[name].dtype == object and name != "barcode"}
        anndata.io.write_elem(file, "obs", cells.astype(texts))
