"""STAR's junction tables: merging parts of a sample, and filtering the whole as STAR would."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mpirna.formats.arrays import Ints, Mask

CONTIG, START, END, STRAND, MOTIF, ANNOTATED, UNIQUE, MULTIPLE, OVERHANG = range(9)

# STAR's defaults, by motif class: non-canonical, GT/AG, GC/AG, AT/AC.
MIN_READS = np.array([3, 1, 1, 1])
SHORTEST_OVERHANG = np.array([30, 12, 12, 12])
NEAREST_NEIGHBOUR = np.array([10, 0, 5, 10])
# By the number of reads: none, one, two, three, more.
LONGEST_INTRON = np.array([0, 50_000, 100_000, 200_000, np.iinfo(np.int64).max])


@dataclass(frozen=True)
class Junctions:
    """The nine columns of SJ.out.tab, with contigs as numbers, in STAR's order."""

    rows: Ints

    @classmethod
    def parse(cls, table: str, contigs: Sequence[str]) -> Self:
        number = {name: str(index) for index, name in enumerate(contigs)}
        words = table.split()
        words[::9] = map(number.__getitem__, words[::9])
        return cls(np.array(words, np.int64).reshape(-1, 9))

    def text(self, contigs: Sequence[str]) -> str:
        return "".join("\t".join([contigs[row[0]], *map(str, row[1:])]) + "\n" for row in self.rows.tolist())

    def __add__(self, other: Self) -> "Junctions":
        rows = np.concatenate([self.rows, other.rows])
        rows = rows[np.lexsort((rows[:, END], rows[:, START], rows[:, CONTIG]))]
        firsts = np.flatnonzero(np.diff(rows[:, :STRAND], axis=0, prepend=-1).any(axis=1))
        merged = rows[firsts]
        merged[:, UNIQUE:OVERHANG] = np.add.reduceat(rows[:, UNIQUE:OVERHANG], firsts)
        merged[:, OVERHANG] = np.maximum.reduceat(rows[:, OVERHANG], firsts)
        return Junctions(merged)

    def filtered(self, contig_starts: Sequence[int]) -> "Junctions":
        """`contig_starts` are the index's, because STAR measures distances along the whole genome."""
        rows = self.rows[self._well_supported()]
        room = NEAREST_NEIGHBOUR[(rows[:, MOTIF] + 1) // 2]
        offsets = np.array(contig_starts)[rows[:, CONTIG]]
        isolated = np.minimum(_nearest(offsets + rows[:, START] - 1), _nearest(offsets + rows[:, END])) >= room
        return Junctions(rows[isolated | (rows[:, ANNOTATED] > 0)])

    def _well_supported(self) -> Mask:
        rows = self.rows
        motif_class, reads = (rows[:, MOTIF] + 1) // 2, rows[:, UNIQUE] + rows[:, MULTIPLE]
        supported: Mask = (rows[:, ANNOTATED] > 0) | (
            (reads >= MIN_READS[motif_class])
            & (rows[:, OVERHANG] >= SHORTEST_OVERHANG[motif_class])
            & (rows[:, END] - rows[:, START] + 1 <= LONGEST_INTRON[np.minimum(reads, 4)])
        )
        return supported


def novel_junctions(table: str) -> int:
    """Of a first pass. In the second pass's table, all that the first found count as annotated."""
    return table.split()[ANNOTATED::9].count("0")


def introns_in(table: str, contig_starts: Mapping[str, int]) -> Ints:
    """From a table's first four columns: each intron's first and last base in the index's genome, and its strand."""
    words = table.split()
    width = len(words) // (table.count("\n") or 1) or 1
    offsets = np.array([contig_starts[name] - 1 for name in words[CONTIG::width]], np.int64)
    starts, ends, strands = (np.array(words[column::width], np.int64) for column in (START, END, STRAND))
    return np.column_stack([starts + offsets, ends + offsets, strands])


def _nearest(sites: Ints) -> Ints:
    """Each site's distance to the nearest other one, or to the start of the genome."""
    order = np.argsort(sites)
    steps = np.diff(sites[order], prepend=0, append=np.iinfo(np.int64).max)
    distances = np.empty_like(sites)
    distances[order] = np.minimum(steps[:-1], steps[1:])
    return distances
