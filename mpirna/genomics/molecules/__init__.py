"""Which reads are copies of one molecule, by their UMIs: in bulk libraries and in droplets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mpirna.formats.arrays import Ints, indices_in, sort_order

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SIEVE_SLOTS_PER_ROW = 32


class RowClasses(NamedTuple):
    """Rows grouped into classes that are equal in some columns. The classes are numbered in the columns' sort order."""

    members: Ints
    """The index of one row of each class."""
    of_row: Ints
    """The class of each row."""

    @classmethod
    def of(cls, *columns: Ints) -> "RowClasses":
        """Group the rows by these columns, of which the first counts most in the sort order."""
        return cls._in_order(np.lexsort(columns[::-1]), columns)

    @classmethod
    def of_numbers(cls, *columns: Ints) -> "RowClasses":
        """Do the same faster, for columns without negative numbers. Any row of a class may then be its member."""
        return cls._in_order(sort_order(*columns), columns)

    @classmethod
    def _in_order(cls, order: Ints, columns: Sequence[Ints]) -> "RowClasses":
        of_row = np.empty(len(columns[0]), np.int64)
        edges = edges_of(*(column[order] for column in columns))
        of_row[order] = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
        return cls(order[edges[:-1]], of_row)

    def sums(self, values: Ints | None = None) -> Ints:
        """Return the sum of the rows' values in each class. Without values, return its number of rows."""
        return np.bincount(self.of_row, values, len(self.members)).astype(np.int64)

    def maxima(self, values: Ints) -> Ints:
        """Return, for each row, the highest value in its class."""
        highest = values[self.members]
        np.maximum.at(highest, self.of_row, values)
        return highest[self.of_row]


def edges_of(*columns: Ints) -> Ints:
    """Return where each stretch of equal rows starts, and where the last one ends."""
    is_edge = np.ones(len(columns[0]) + 1, np.bool_)
    is_edge[1:-1] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return np.flatnonzero(is_edge)


def bucket_by_hash(values: Ints, bucket_count: int) -> Ints:
    """Return a bucket for each value, by its hash. Equal values share a bucket."""
    hashes = values.astype(np.uint64) * _HASH_MULTIPLIER
    # The high 32 bits are scaled to the number of buckets.
    return ((hashes >> np.uint64(32)).view(np.int64) * bucket_count) >> 32


def combined_hash(*columns: Ints) -> Ints:
    """Return a hash of each row."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes = (hashes + column.astype(np.uint64)) * _HASH_MULTIPLIER
        hashes ^= hashes >> np.uint64(32)
    return hashes.view(np.int64)


def indices_among(few: Sequence[Ints], many: Sequence[Ints]) -> Ints:
    """Return the index among a `few` distinct rows of each of `many` rows, or -1. Both are given as columns."""
    indices = np.full(len(many[0]), -1)
    if len(few[0]):
        # Most rows are ruled out by their hashes, and need not be sorted.
        sieve = np.zeros(_SIEVE_SLOTS_PER_ROW * len(few[0]), np.bool_)
        sieve[bucket_by_hash(combined_hash(*few), len(sieve))] = True
        passes = sieve[bucket_by_hash(combined_hash(*many), len(sieve))]
        indices[passes] = indices_in(np.column_stack(few), np.column_stack([column[passes] for column in many]))
    return indices
