"""Splitting reads at their introns, with the results of GATK's SplitNCigarReads.

An array of introns has a sorted row for each: its first site, one past its last site, and the site and
ordinal of the first record to have it in a sorted file. The last two fix the order in which introns clip an
overhang.
"""

from collections.abc import Sequence

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome
from mpirna.formats.records import Records
from mpirna.genomics.preparation import _splitting
from mpirna.genomics.preparation._piece_writer import PieceWriter
from mpirna.genomics.record_checks import check_records

INTRON_COLUMNS = 4


def introns_of(records: Records, genome: Genome) -> Ints:
    """Return the introns of all records but the secondary ones."""
    check_records(records, genome)
    rows = _splitting.list_introns(records.data, records.offsets[:-1], records.ordinals, genome.starts)
    return merge_introns([rows])


def merge_introns(parts: Sequence[Ints]) -> Ints:
    """Return one sorted array of introns. Of the rows for one intron, that of the earliest record is kept."""
    rows = np.concatenate([np.empty((0, INTRON_COLUMNS), np.int64), *parts])
    rows = rows[np.lexsort(rows.T[::-1])]
    is_new = np.ones(len(rows), np.bool_)
    is_new[1:] = (rows[1:, :2] != rows[:-1, :2]).any(axis=1)
    return rows[is_new]


class Introns:
    """All introns of a sample. They are sorted by either end just once, for all its batches."""

    bin_bits = 13

    def __init__(self, parts: Sequence[Ints]) -> None:
        self.rows = merge_introns(parts)
        by_stop = np.argsort(self.rows[:, 1], kind="stable")
        self.keys = np.array([self.rows[:, 0], self.rows[by_stop, 1], by_stop])
        """Three rows: the sorted starts, the sorted stops, and the index in `rows` of each of those stops."""
        # A search starts in the site's bin, or it would miss the cache more often the more introns there are.
        last_bin = self.rows[:, 1].max(initial=0) >> self.bin_bits
        edges = np.arange(last_bin + 2) << self.bin_bits
        self.before_bin = np.array([np.searchsorted(sites, edges) for sites in self.keys[:2]])
        """Two rows: how many starts, and how many stops, lie before each bin."""


def split_reads(records: Records, introns: Introns, genome: Genome) -> Records:
    """Return a record for each exon, with its read's ordinal and with overhangs into `introns` clipped."""
    check_records(records, genome)
    writer = PieceWriter(genome.names, capacity=2 * len(records.data))
    counts = _splitting.Splitter(records, introns, genome).write(writer)
    return Records.parse(writer.written(), np.repeat(records.ordinals, counts))
