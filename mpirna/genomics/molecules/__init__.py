"""Which reads are copies of one molecule, by their UMIs: in bulk libraries and in droplets."""

from typing import NamedTuple

import numpy as np

from mpirna.formats.arrays import Ints


class Classes(NamedTuple):
    """Of rows that are equal in some columns, numbered in the columns' order."""

    members: Ints
    """One row of each."""
    of_row: Ints

    @classmethod
    def of(cls, *columns: Ints) -> "Classes":
        order, of_row = np.lexsort(columns[::-1]), np.empty(len(columns[0]), np.int64)
        edges = edges_of(*(column[order] for column in columns))
        of_row[order] = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
        return cls(order[edges[:-1]], of_row)

    def sums(self, values: Ints | None = None) -> Ints:
        return np.bincount(self.of_row, values, len(self.members)).astype(np.int64)

    def maxima(self, values: Ints) -> Ints:
        """For each row, its class's."""
        highest = values[self.members]
        np.maximum.at(highest, self.of_row, values)
        return highest[self.of_row]


def edges_of(*columns: Ints) -> Ints:
    """Where each stretch of equal rows starts, and where the last ends."""
    is_edge = np.ones(len(columns[0]) + 1, np.bool_)
    is_edge[1:-1] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return np.flatnonzero(is_edge)


def spread(values: Ints, bucket_count: int) -> Ints:
    """Equal values share a bucket."""
    mixed = values.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed >> np.uint64(32)).view(np.int64) * bucket_count >> 32
