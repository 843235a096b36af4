"""The one accumulator: named arrays of integers for each sample, which ranks add up."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from mpirna.formats.arrays import Ints


class Sums:
    """Sums of integers come out the same however the reads were shared among the ranks.

    An array is either dense or sparse. A sparse one has two rows: the indices of its entries in order, and their
    values. It is for counts by gene, most of which are zero in a single cell.
    """

    def __init__(self) -> None:
        self._dense: dict[int, dict[str, Ints]] = {}
        self._sparse: dict[int, dict[str, Ints]] = {}

    def of(self, sample: int) -> Mapping[str, Ints]:
        """Return all arrays of one sample."""
        return self._dense.get(sample, {}) | self._sparse.get(sample, {})

    def add(self, sample: int, arrays: Mapping[str, ArrayLike]) -> None:
        """Add numbers or dense arrays. The shorter of two arrays is taken to go on with zeros."""
        sums = self._dense.setdefault(sample, {})
        for name, values in arrays.items():
            new = np.array(values, np.int64, ndmin=1)
            old = sums.get(name, new[:0])
            shorter, longer = sorted([old, new], key=len)
            longer[: len(shorter)] += shorter
            sums[name] = longer

    def add_by_read(self, samples: Ints, values: Mapping[str, ArrayLike]) -> None:
        """Add a number or a truth value for each read. `samples` has each read's sample."""
        if not len(samples):
            return
        starts = np.flatnonzero(np.diff(samples, prepend=-1))
        totals = {name: np.add.reduceat(column, starts, dtype=np.int64) for name, column in values.items()}
        for stretch, sample in enumerate(samples[starts].tolist()):
            self.add(sample, {name: column[stretch] for name, column in totals.items()})

    def add_sparse(self, sample: int, name: str, indices: Ints, values: Ints) -> None:
        """Add values at these indices, which may come in any order."""
        sums = self._sparse.setdefault(sample, {})
        new = np.stack([indices, values])[:, values > 0]
        all_indices, all_values = np.hstack([sums.get(name, new[:, :0]), new])
        distinct, positions = np.unique(all_indices, return_inverse=True)
        sums[name] = np.stack([distinct, np.bincount(positions, all_values).astype(np.int64)])

    def take(self, samples: Iterable[int]) -> "Sums":
        """Move these samples' arrays into a new object, and return it."""
        taken = Sums()
        for sample in samples:
            taken._dense[sample] = self._dense.pop(sample, {})
            taken._sparse[sample] = self._sparse.pop(sample, {})
        return taken

    def merge(self, other: "Sums") -> "Sums":
        """Add all of the other's arrays to this object, and return it."""
        for sample, arrays in other._dense.items():
            self.add(sample, arrays)
        for sample, arrays in other._sparse.items():
            for name, (indices, values) in arrays.items():
                self.add_sparse(sample, name, indices, values)
        return self


def total_in(arrays: Mapping[str, Ints], name: str) -> int:
    """Return one number of a sample's sums. One that was never added to is zero."""
    return int(arrays[name][0]) if name in arrays else 0


def totals_in(arrays: Mapping[str, Ints], prefix: str) -> dict[str, int]:
    """Return those numbers of a sample's sums whose names start with the prefix."""
    return {name: int(array[0]) for name, array in arrays.items() if name.startswith(prefix)}
