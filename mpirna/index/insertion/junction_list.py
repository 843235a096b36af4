"""Which junctions an index has once those of a first pass are added: the rows of its sjdbInfo.txt.

A junction in a repeat can slide, and all its places are one junction. One with a known motif is listed where that is,
and any other at its leftmost place.
"""

import numpy as np

from mpirna.formats.arrays import Bytes, Ints, Mask
from mpirna.formats.star.segment import MARGIN

START, END, MOTIF, LEFT, RIGHT, STRAND = range(6)
"""The intron's first and last base in the index's genome, how far it can slide, and 1 for +, 2 for - or else 0."""
MOTIFS = ("GTAG", "CTAC", "GCAG", "CTGC", "ATAC", "GTAT")
LONGEST_SLIDE = 255
_N = 4


def settled(known: Ints, found: Ints, padded_genome: Bytes) -> tuple[Ints, Mask]:
    """The rows, and which of them are new. `found` has starts, ends and strands."""
    rows = np.concatenate([known, _described(found, padded_genome)])
    is_new, is_odd = np.arange(len(rows)) >= len(known), rows[:, MOTIF] == 0
    listed = rows[:, :MOTIF]
    leftmost = listed - (rows[:, LEFT] * ~is_odd)[:, None]
    by_strand = np.lexsort((leftmost[:, END], leftmost[:, START], (rows[:, STRAND] + 2) % 3))
    kept = _best_at_each(leftmost, by_strand, (is_new * 2 + is_odd) * (LONGEST_SLIDE + 1) + rows[:, LEFT])
    by_place = kept[np.lexsort((listed[kept, END], listed[kept, START]))]
    kept = _best_at_each(listed, by_place, is_new * 2 + (rows[:, STRAND] == 0))
    return rows[kept], is_new[kept]


def flank_starts(rows: Ints, overhang: int) -> Ints:
    """Of both flanks, in the padded genome. They are cut where the junction was seen."""
    slides = rows[:, LEFT] * (rows[:, MOTIF] == 0) + MARGIN
    return np.column_stack([rows[:, START] + slides - overhang, rows[:, END] + slides + 1])


def _best_at_each(places: Ints, order: Ints, ranks: Ints) -> Ints:
    """Of each run of `order` that has one place, the first with the lowest rank."""
    begins_run = np.diff(places[order], axis=0, prepend=-1).any(axis=1)
    return order[np.lexsort((ranks[order], np.cumsum(begins_run)))][begins_run]


def _described(found: Ints, padded_genome: Bytes) -> Ints:
    starts, ends = found[:, START] + MARGIN, found[:, END] + MARGIN
    edges = padded_genome[np.column_stack([starts, starts + 1, ends - 1, ends])].view(np.uint32)[:, 0]
    codes = np.array([["ACGT".index(base) for base in motif] for motif in MOTIFS], np.uint8).view(np.uint32)[:, 0]
    motifs = (edges[:, None] == codes) @ np.arange(1, len(MOTIFS) + 1)
    left, right = _slide(padded_genome, starts - 1, ends, -1), _slide(padded_genome, starts, ends + 1, 1)
    listed = found[:, :MOTIF] - (left * (motifs == 0))[:, None]
    return np.column_stack([listed, motifs, left, right, found[:, -1]])


def _slide(genome: Bytes, ones: Ints, others: Ints, step: int) -> Ints:
    """For how many steps both places have the same base."""
    lengths, sliding = np.zeros(len(ones), np.int64), np.arange(len(ones))
    for length in range(LONGEST_SLIDE):
        bases = genome[ones[sliding] + step * length]
        sliding = sliding[(bases == genome[others[sliding] + step * length]) & (bases < _N)]
        lengths[sliding] += 1
    return lengths
