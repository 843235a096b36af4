"""Names for the array types that kernels take and return, some work on rows, and arrays as bytes."""

from collections.abc import Mapping
from io import BytesIO

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Rows = NDArray[np.void]


def run_edges(values: Ints) -> Ints:
    """Return the index at which each run of equal values starts, and then the end. No value may be negative."""
    return np.flatnonzero(np.diff(values, prepend=-1, append=-1))


def members_of(sizes: Ints) -> tuple[Ints, Ints]:
    """Take the sizes of some sets, and return for each of their members its set and its index within that."""
    sets = np.repeat(np.arange(len(sizes)), sizes)
    set_starts = np.cumsum(sizes) - sizes
    return sets, np.arange(len(sets)) - set_starts[sets]


def sort_order(*columns: Ints) -> Ints:
    """Return an order that sorts rows of numbers that are not negative. Equal rows come in any order.

    The columns are packed into one key, since NumPy sorts that several times as fast.
    """
    keys = columns[0]
    for column in columns[1:]:
        if _overflow(keys, column):
            keys = _ranks(keys)
        if _overflow(keys, column):
            column = _ranks(column)
        keys = keys * _span(column) + column
    return np.argsort(keys)


def _span(values: Ints) -> int:
    return int(values.max(initial=0)) + 1


def _overflow(keys: Ints, column: Ints) -> bool:
    return _span(keys) * _span(column) > np.iinfo(np.int64).max


def _ranks(values: Ints) -> Ints:
    return np.unique(values, return_inverse=True)[1]


def summed(rows: Ints, key_columns: int, max_columns: int = 0) -> Ints:
    """Return one row for each distinct value of the first `key_columns`, in order. No key may be negative.

    The last `max_columns` have the largest value among the rows that were merged, and the other columns their sum.
    """
    rows = rows.take(sort_order(*rows[:, :key_columns].T), axis=0)
    is_first = np.zeros(len(rows), np.bool_)
    for column in range(key_columns):
        is_first |= np.diff(rows[:, column], prepend=-1) != 0
    firsts = np.flatnonzero(is_first)
    merged = rows.take(firsts, axis=0)
    width = rows.shape[1]
    for column in range(key_columns, width):
        merge = np.add if column < width - max_columns else np.maximum
        merged[:, column] = merge.reduceat(rows[:, column], firsts)
    return merged


def indices_in(table: Ints, rows: Ints) -> Ints:
    """Return the index of each row in the table, or -1 if it is not there. The table's rows are distinct."""
    both = np.concatenate([table, rows])
    # The sort is stable, so a row of the table comes first among those that equal it.
    order = np.lexsort(both.T[::-1])
    is_first = np.diff(both[order], axis=0, prepend=-1).any(axis=1)
    first_equal = np.empty(len(both), np.int64)
    first_equal[order] = order[is_first][np.cumsum(is_first) - 1]
    found = first_equal[len(table) :]
    return np.where(found < len(table), found, -1)


def packed(arrays: Mapping[str, NDArray[np.integer]]) -> bytes:
    """Return the arrays as the bytes of an .npz file."""
    file = BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


def unpacked(content: bytes) -> Mapping[str, Ints]:
    """Return what `packed` was given. Each array is read when it is asked for."""
    arrays: Mapping[str, Ints] = np.load(BytesIO(content))
    return arrays
