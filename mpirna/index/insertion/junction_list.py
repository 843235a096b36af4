"""Which junctions an index has once those of a first pass are added: the rows of its sjdbInfo.txt.

A junction in a repeat can slide, and is the same junction at all those positions. One with a canonical motif is listed
where that motif is, and any other at its leftmost position.
"""

import numpy as np

from mpirna.formats.arrays import Bytes, Ints, Mask
from mpirna.formats.star.segment import MARGIN

START, END, MOTIF, LEFT, RIGHT, STRAND = range(6)
"""The columns of a junction's row.

START and END are the intron's first and last base in the index's genome. MOTIF counts from one in MOTIFS, and is 0 for
any other motif. LEFT and RIGHT say how far the junction can slide. STRAND is 1 for +, 2 for -, and 0 if unknown.
"""
MOTIFS = ("GTAG", "CTAC", "GCAG", "CTGC", "ATAC", "GTAT")
LONGEST_SLIDE = 255
_N = 4
"""STAR's code for N. Those of A, C, G and T are below it."""


def merge_junctions(known: Ints, found: Ints, padded_genome: Bytes) -> tuple[Ints, Mask]:
    """Merge the junctions that were `found` with the `known` ones. Return the rows, and which of them are new.

    `found` has starts, ends and strands.
    """
    rows = np.concatenate([known, _full_rows(found, padded_genome)])
    is_new = np.arange(len(rows)) >= len(known)
    is_non_canonical = rows[:, MOTIF] == 0
    listed = rows[:, START : END + 1]
    leftmost = listed - (rows[:, LEFT] * ~is_non_canonical)[:, None]

    # First, junctions that slide to the same leftmost position become one. They are sorted by strand: +, -, unknown.
    # A known junction is preferred, then a canonical one, then the one that slides least.
    strand_order = (rows[:, STRAND] + 2) % 3
    by_strand = np.lexsort((leftmost[:, END], leftmost[:, START], strand_order))
    slide_penalties = (is_new * 2 + is_non_canonical) * (LONGEST_SLIDE + 1) + rows[:, LEFT]
    kept = _best_at_each(leftmost, by_strand, slide_penalties)

    # Then junctions that are listed at the same position become one.
    # A known junction is preferred, then one with a strand.
    by_position = kept[np.lexsort((listed[kept, END], listed[kept, START]))]
    strand_penalties = is_new * 2 + (rows[:, STRAND] == 0)
    kept = _best_at_each(listed, by_position, strand_penalties)
    return rows[kept], is_new[kept]


def flank_starts(rows: Ints, overhang: int) -> Ints:
    """Return where both flanks of each junction start in the padded genome. They are cut where it was seen."""
    # A non-canonical junction is listed at its leftmost position, so it slides back.
    shifts = rows[:, LEFT] * (rows[:, MOTIF] == 0) + MARGIN
    return np.column_stack([rows[:, START] + shifts - overhang, rows[:, END] + shifts + 1])


def _best_at_each(introns: Ints, order: Ints, penalties: Ints) -> Ints:
    """Return one index from each run of `order` that has the same start and end: the first with the lowest penalty."""
    begins_run = np.diff(introns[order], axis=0, prepend=-1).any(axis=1)
    run_numbers = np.cumsum(begins_run)
    best_first = np.lexsort((penalties[order], run_numbers))
    return order[best_first][begins_run]


def _full_rows(found: Ints, padded_genome: Bytes) -> Ints:
    """Return rows with all six columns for junctions that are given by start, end and strand."""
    starts = found[:, START] + MARGIN
    ends = found[:, END] + MARGIN
    # The intron's first two and last two bases are compared with each motif as one 32-bit word.
    edge_bases = padded_genome[np.column_stack([starts, starts + 1, ends - 1, ends])]
    edge_words = edge_bases.view(np.uint32)[:, 0]
    motif_bases = np.array([["ACGT".index(base) for base in motif] for motif in MOTIFS], np.uint8)
    motif_words = motif_bases.view(np.uint32)[:, 0]
    motifs = (edge_words[:, None] == motif_words) @ np.arange(1, len(MOTIFS) + 1)
    left = _slide_lengths(padded_genome, starts - 1, ends, -1)
    right = _slide_lengths(padded_genome, starts, ends + 1, 1)
    listed = found[:, START : END + 1] - (left * (motifs == 0))[:, None]
    strands = found[:, -1]
    return np.column_stack([listed, motifs, left, right, strands])


def _slide_lengths(genome: Bytes, firsts: Ints, seconds: Ints, step: int) -> Ints:
    """Return for each pair of positions the number of steps for which both have the same base, which is not N."""
    lengths = np.zeros(len(firsts), np.int64)
    sliding = np.arange(len(firsts))
    for length in range(LONGEST_SLIDE):
        first_bases = genome[firsts[sliding] + step * length]
        second_bases = genome[seconds[sliding] + step * length]
        sliding = sliding[(first_bases == second_bases) & (first_bases < _N)]
        lengths[sliding] += 1
    return lengths
