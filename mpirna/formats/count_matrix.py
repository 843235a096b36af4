"""The matrix of counts by sample and gene, and writing it as CSV and as AnnData."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from numpy.typing import NDArray

from mpirna.formats.arrays import Floats, Ints
from mpirna.formats.tables import Column, write_numbers_csv

H5AD_VERSION = 1
Entries = Ints | tuple[NDArray[Any], NDArray[Any]]
"""Two rows for one sample: the genes that have reads, and how many."""


@dataclass(frozen=True)
class CountMatrix:
    """A sparse matrix of counts, with the names of its rows and columns."""

    sample_names: Sequence[str]
    gene_ids: Sequence[str]
    counts: Any
    """A csr_array with a row for each sample and a column for each gene."""

    @classmethod
    def of(cls, sample_names: Sequence[str], gene_ids: Sequence[str], counts: Sequence[Entries]) -> Self:
        """Build the matrix from each sample's entries."""
        # At the top of the file, this import would slow the start of every rank.
        from scipy import sparse

        starts = np.cumsum([0, *(len(entries[0]) for entries in counts)])
        rows = counts or [np.empty((2, 0), np.int64)]
        all_genes = np.concatenate([genes for genes, _ in rows])
        all_counts = np.concatenate([reads for _, reads in rows])
        shape = (len(sample_names), len(gene_ids))
        return cls(sample_names, gene_ids, sparse.csr_array((all_counts, all_genes, starts), shape))

    def as_tpm(self, gene_lengths: Ints) -> Self:
        """Return the matrix with transcripts per million in place of its counts."""
        tpm = self.counts.astype(float)
        tpm.data /= gene_lengths[tpm.indices]
        total_of_sample = np.repeat(tpm.sum(axis=1), np.diff(tpm.indptr))
        tpm.data = 1e6 * tpm.data / total_of_sample
        return replace(self, counts=tpm)

    def write_csv(self, path: Path, title: str = "gene_id") -> None:
        """Write the matrix with a row for each gene and a column for each sample."""
        by_gene = self.counts.T.tocsr()
        style = "{:.6g}" if by_gene.dtype == float else "{}"

        def entries_of(genes: slice) -> tuple[Ints, Ints, Ints | Floats]:
            block = by_gene[genes].tocoo()
            return block.row, block.col, block.data

        write_numbers_csv(path, title, self.sample_names, self.gene_ids, entries_of, style)

    def write_h5ad(self, path: Path, obs: Mapping[str, Column], var: Mapping[str, Column]) -> None:
        """Write the matrix as AnnData, with the columns `obs` about its samples and `var` about its genes."""
        # These take a second to import, which only one rank need spend.
        import anndata
        from scipy import sparse

        data = anndata.AnnData(
            sparse.csr_matrix(self.counts),
            obs=_data_frame(self.sample_names, obs),
            var=_data_frame(self.gene_ids, var),
            uns={"mpirna_format_version": H5AD_VERSION},
        )
        storage = {"compression": "gzip", "compression_opts": 1}
        # AnnData's own write_h5ad would turn the columns of text into categories.
        with h5py.File(path, "w") as file:
            anndata.io.write_elem(file, "/", data, dataset_kwargs=storage)
            # AnnData 0.12 writes an empty `raw` in a form that older versions refuse to open.
            file.pop("raw", None)


def _data_frame(index: Sequence[str], columns: Mapping[str, Column]) -> Any:
    """Return a data frame whose text is held as objects, which every version of AnnData can store."""
    import pandas as pd

    rows = pd.Index(index, dtype=object)
    series = {
        name: pd.Series(column, rows, dtype=column.dtype if isinstance(column, np.ndarray) else object)
        for name, column in columns.items()
    }
    return pd.DataFrame(series, rows)
