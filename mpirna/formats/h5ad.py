"""The count matrix in AnnData's on-disk format, samples by genes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import h5py
import numpy as np

from mpirna.formats.tables import Column, CountMatrix

FORMAT_VERSION = 1
_INDEX = "_index"


def write_h5ad(path: Path, matrix: CountMatrix, obs: Mapping[str, Column], var: Mapping[str, Column]) -> None:
    """Write the matrix, with the columns `obs` about its samples and `var` about its genes."""
    with h5py.File(path, "w") as file:
        _label(file, "anndata", "0.1.0")
        sparse = _label(file.create_group("X"), "csr_matrix", "0.1.0")
        sparse.attrs["shape"] = (len(matrix.sample_names), len(matrix.gene_ids))
        for name, values in (("data", matrix.counts), ("indices", matrix.genes), ("indptr", matrix.starts)):
            sparse.create_dataset(name, data=values, compression="gzip", compression_opts=1, shuffle=True)
        _write_frame(file.create_group("obs"), matrix.sample_names, obs)
        _write_frame(file.create_group("var"), matrix.gene_ids, var)
        for name in ("obsm", "varm", "obsp", "varp", "layers", "uns"):
            _label(file.create_group(name), "dict", "0.1.0")
        version = file["uns"].create_dataset("mpirna_format_version", data=FORMAT_VERSION)
        _label(version, "numeric-scalar", "0.2.0")


def _write_frame(group: h5py.Group, index: Sequence[str], columns: Mapping[str, Column]) -> None:
    """Write a data frame into `group`, with `index` as the names of its rows."""
    _label(group, "dataframe", "0.2.0")
    group.attrs[_INDEX] = _INDEX
    group.attrs["column-order"] = np.array(list(columns), h5py.string_dtype())
    for name, column in {_INDEX: index, **columns}.items():
        if isinstance(column, np.ndarray):
            _label(group.create_dataset(name, data=column), "array", "0.2.0")
        else:
            _label(group.create_dataset(name, data=np.array(column, h5py.string_dtype())), "string-array", "0.2.0")


def _label(element: h5py.HLObject, kind: str, version: str) -> h5py.HLObject:
    """Set the attributes that tell AnnData how an element is encoded, and return the element."""
    element.attrs.update({"encoding-type": kind, "encoding-version": version})
    return element
