"""Integer sums per sample, which come out the same however the reads were shared among ranks."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from mpirna.formats.arrays import Ints
from mpirna.formats.records import ORDINAL_BITS, Records
from mpirna.formats.tables import CountMatrix

READ_BITS = 31
"""In a run of many samples, a template's number is `sample << READ_BITS | read`."""


def by_sample(records: Records) -> Iterator[tuple[int, Records]]:
    """Each stretch of one sample's records, with templates numbered within the sample."""
    samples = records.templates >> READ_BITS
    own = Records(records.data, records.offsets, records.ordinals & (1 << READ_BITS + ORDINAL_BITS) - 1)
    edges = np.flatnonzero(np.diff(samples, prepend=-1, append=-1)).tolist()
    return ((int(samples[start]), own.slice(start, stop)) for start, stop in pairwise(edges))


def of_sample(sample: int, records: Records) -> Records:
    """A sample's batch of whole templates, numbered as in a run of many."""
    templates, places = records.templates, np.arange(len(records))
    within = places - np.maximum.accumulate(places * (templates != np.roll(templates, 1)))
    ordinals = (sample << READ_BITS | templates) << ORDINAL_BITS | np.minimum(within, (1 << ORDINAL_BITS) - 1)
    return Records(records.data, records.offsets, ordinals)


class Totals:
    """Named columns with a row per sample."""

    def __init__(self, samples: int, *names: str) -> None:
        self._samples = samples
        self.columns: dict[str, Ints] = {name: np.zeros(samples, np.int64) for name in names}

    def add(self, samples: ArrayLike, values: Mapping[str, ArrayLike]) -> None:
        for name, column in values.items():
            if name not in self.columns:
                self.columns[name] = np.zeros(self._samples, np.int64)
            np.add.at(self.columns[name], np.asarray(samples), np.asarray(column, np.int64))

    def merge(self, other: Self) -> "Totals":
        merged = Totals(self._samples)
        for part in (self, other):
            merged.add(np.arange(self._samples), part.columns)
        return merged

    def row(self, sample: int) -> dict[str, int]:
        return {name: int(column[sample]) for name, column in self.columns.items()}


class SparseCounts:
    """For each sample, two rows: the genes that have reads, in order, and how many."""

    def __init__(self) -> None:
        self.of_sample: dict[int, Ints] = {}

    def add(self, sample: int, genes: Ints, counts: Ints) -> None:
        new = np.stack([genes, counts])[:, counts > 0]
        all_genes, all_counts = np.hstack([self.of_sample.get(sample, new[:, :0]), new])
        distinct, places = np.unique(all_genes, return_inverse=True)
        self.of_sample[sample] = np.stack([distinct, np.bincount(places, all_counts).astype(np.int64)])

    def take_dense(self, sample: int, gene_count: int) -> Ints:
        """A count for every gene. It takes the sample out of this object."""
        dense, (genes, counts) = np.zeros(gene_count, np.int64), self.of_sample.pop(sample, np.empty((2, 0), np.int64))
        dense[genes] = counts
        return dense

    def matrix(self, samples: Mapping[int, str], gene_ids: Sequence[str]) -> CountMatrix:
        """Of these samples, by number and name. It empties this object, to save memory."""
        nothing = np.empty((2, 0), np.int64)
        rows = [self.of_sample.pop(number, nothing) for number in samples]
        starts = np.cumsum([0, *(row.shape[1] for row in rows)])
        return CountMatrix(list(samples.values()), gene_ids, starts, *np.hstack([nothing, *rows]))


def count_facts(counts: Ints) -> dict[str, int]:
    """For qc.csv, from one sample's counts."""
    return {"counted_reads": int(counts.sum()), "genes_detected": int(np.count_nonzero(counts))}
