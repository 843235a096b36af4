"""A BAM file's BAI or CSI index, merged from those of its parts. See section 5 of the SAM specification."""

import struct
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.bam import END_OF_FILE, as_blocks
from mpirna.formats.genome import Genome
from mpirna.formats.records import UNMAPPED, Records

_WINDOW_BITS = 14
"""A window of the linear index, like a bin of the lowest level, has 2^14 bases."""
_CONTIG_SHIFT = 32
_NUMBER_MASK = (1 << _CONTIG_SHIFT) - 1
"""A key has a contig's number in its high 32 bits, and a bin's or a window's number in its low 32 bits."""
_BLOCK_SHIFT = 16
"""A virtual offset has a block's offset in the file in its high bits, and an offset within the block in its low 16."""


def _depth(genome: Genome) -> int:
    """Return the number of levels of bins below the first. Six hold any position of a BAM file."""
    return 6 if genome.needs_csi else 5


def _first_bin(level: int | Ints) -> Ints:
    """Return the number of this level's first bin. Each level has eight times the bins of the one above."""
    return np.asarray(((1 << (3 * level)) - 1) // 7)


def _rows_of_contig(rows: Ints, contig: int) -> Ints:
    """Return those rows whose key is of this contig. The keys are in the first column, and are sorted."""
    first = bisect_left(rows[:, 0], contig << _CONTIG_SHIFT)
    stop = bisect_left(rows[:, 0], (contig + 1) << _CONTIG_SHIFT)
    return rows[first:stop]


@dataclass(frozen=True)
class BamIndex:
    """The index of some sorted records. All its offsets are virtual."""

    chunks: Ints
    """Rows of a bin's key, and where a run of its records starts and ends."""
    reaches: Ints
    """Rows of a window's key, and the offset of the first record that reaches so far."""
    contigs: Ints
    """Rows of a contig, where its records start and end, and how many are mapped and unmapped."""
    unplaced: int
    """The number of records without a contig."""

    @classmethod
    def of(cls, records: Records, ends: Ints, offsets: Ints, genome: Genome) -> Self:
        """Return the index of these records.

        `ends` has the position after each record's last base. `offsets` has each record's virtual offset, and then
        the offset after the last record.
        """
        heads = records.heads()
        depth = _depth(genome)
        # Records without a contig come last.
        placed = int(np.count_nonzero(heads["contig"] >= 0))
        heads = heads[:placed]
        starts = offsets[:placed]
        stops = offsets[1 : placed + 1]
        contigs = heads["contig"].astype(np.int64)
        is_unmapped = (heads["flag"] & UNMAPPED) != 0
        first_windows = np.maximum(heads["position"], 0).astype(np.int64) >> _WINDOW_BITS
        last_windows = np.where(
            is_unmapped, first_windows, np.maximum(first_windows, (ends[:placed] - 1) >> _WINDOW_BITS)
        )
        # A record belongs to the smallest bin that holds both its first and its last window.
        levels_up = np.searchsorted(8 ** np.arange(depth), first_windows ^ last_windows, side="right")
        bins = _first_bin(depth - levels_up) + (first_windows >> (3 * levels_up))
        contig_keys = contigs << _CONTIG_SHIFT
        return cls._reduced(
            np.column_stack([contig_keys | bins, starts, stops]),
            np.column_stack([contig_keys | last_windows, starts]),
            np.column_stack([contigs, starts, stops, ~is_unmapped, is_unmapped]),
            len(records) - placed,
        )

    @classmethod
    def merged(cls, parts: Sequence[Self], file_offsets: Sequence[int]) -> Self:
        """Return the index of a file whose parts follow one another, and start at these offsets in it."""
        pairs = [(part, offset << _BLOCK_SHIFT) for part, offset in zip(parts, file_offsets, strict=True)]
        return cls._reduced(
            np.concatenate([part.chunks + np.array([0, shift, shift]) for part, shift in pairs]),
            np.concatenate([part.reaches + np.array([0, shift]) for part, shift in pairs]),
            np.concatenate([part.contigs + np.array([0, shift, shift, 0, 0]) for part, shift in pairs]),
            sum(part.unplaced for part in parts),
        )

    @classmethod
    def _reduced(cls, chunks: Ints, reaches: Ints, contigs: Ints, unplaced: int) -> Self:
        """Return an index with as few rows as can say what these rows say."""
        # A bin's runs that meet in a block become one.
        chunks = chunks[np.argsort(chunks[:, 0], kind="stable")]
        starts_in_later_block = (chunks[:, 1] >> _BLOCK_SHIFT) > (np.roll(chunks[:, 2], 1) >> _BLOCK_SHIFT)
        starts_bin = np.diff(chunks[:, 0], prepend=-1) > 0
        run_firsts = np.flatnonzero(starts_bin | starts_in_later_block)
        chunks = np.column_stack([chunks[run_firsts, :2], np.maximum.reduceat(chunks[:, 2], run_firsts)])

        # Only a record that reaches further than all before it is needed.
        reaches_further = np.diff(np.maximum.accumulate(reaches[:, 0]), prepend=-1) > 0
        reaches = reaches[reaches_further]

        # A contig's rows become one.
        contig_firsts = np.flatnonzero(np.diff(contigs[:, 0], prepend=-1))
        ends = np.maximum.reduceat(contigs[:, 2], contig_firsts)
        counts = np.add.reduceat(contigs[:, 3:], contig_firsts)
        return cls(chunks, reaches, np.column_stack([contigs[contig_firsts, :2], ends, counts]), unplaced)

    def write(self, path: Path, genome: Genome) -> None:
        """Write the index as CSI if the genome needs that, and else as BAI."""
        is_csi = genome.needs_csi
        depth = _depth(genome)
        # A contig without records has zero bins, and in BAI also zero windows.
        empty_section = bytes(4 if is_csi else 8)
        sections = [empty_section] * len(genome.names)
        for contig, *totals in self.contigs.tolist():
            sections[contig] = b"".join(self._contig_section(contig, totals, depth, is_csi))
        head = (b"CSI\1" + struct.pack("<3i", _WINDOW_BITS, depth, 0)) if is_csi else b"BAI\1"
        data = b"".join([head, struct.pack("<i", len(sections)), *sections, struct.pack("<Q", self.unplaced)])
        if is_csi:
            data = as_blocks(data) + END_OF_FILE
        path.write_bytes(data)

    def _contig_section(self, contig: int, totals: Sequence[int], depth: int, is_csi: bool) -> Iterator[bytes]:
        """Yield the bytes of one contig's part of the file. `totals` is the rest of its row in `contigs`."""
        chunks = _rows_of_contig(self.chunks, contig)
        reaches = _rows_of_contig(self.reaches, contig)
        reached_windows = reaches[:, 0] & _NUMBER_MASK
        all_windows = np.arange(reached_windows[-1] + 1)
        linear_index = reaches[np.searchsorted(reached_windows, all_windows), 1]
        bins, firsts, counts = np.unique(chunks[:, 0] & _NUMBER_MASK, return_index=True, return_counts=True)
        levels = np.searchsorted(_first_bin(np.arange(depth + 1)), bins, side="right") - 1
        first_windows = (bins - _first_bin(levels)) << (3 * (depth - levels))
        lowest_offsets = linear_index[first_windows]

        def bin_head(number: int, offset: int, count: int) -> bytes:
            return struct.pack("<IQi", number, offset, count) if is_csi else struct.pack("<Ii", number, count)

        yield struct.pack("<i", len(bins) + 1)
        for number, offset, first, count in np.column_stack([bins, lowest_offsets, firsts, counts]).tolist():
            yield bin_head(number, offset, count) + chunks[first : first + count, 1:].tobytes()
        # The pseudo-bin holds the contig's totals in the form of two chunks.
        pseudo_bin = int(_first_bin(depth + 1)) + 1
        yield bin_head(pseudo_bin, 0, 2) + struct.pack("<4Q", *totals)
        if not is_csi:
            yield struct.pack("<i", len(linear_index)) + linear_index.tobytes()
