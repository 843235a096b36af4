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

_WINDOW_BITS, _CONTIG_SHIFT = 14, 32
_NUMBER = (1 << _CONTIG_SHIFT) - 1


def _depth(genome: Genome) -> int:
    """Six levels of bins below the first hold any position of a BAM file."""
    return 6 if genome.needs_csi else 5


def _first_bin(level: int | Ints) -> Ints:
    return np.asarray(((1 << 3 * level) - 1) // 7)


@dataclass(frozen=True)
class BamIndex:
    """Of some sorted records. A key is a contig's number above a bin's or a window's, and offsets are virtual."""

    chunks: Ints
    """Rows of a bin's key, and where a run of its records starts and ends."""
    reaches: Ints
    """Rows of a window's key, and the first record that reaches so far."""
    contigs: Ints
    """Rows of a contig, where its records start and end, and how many are mapped and unmapped."""
    unplaced: int

    @classmethod
    def of(cls, records: Records, ends: Ints, offsets: Ints, genome: Genome) -> Self:
        """`ends` are the positions after the records. `offsets` end with that after the last."""
        heads, depth = records.heads(), _depth(genome)
        placed = int(np.count_nonzero(heads["contig"] >= 0))
        heads, starts, stops = heads[:placed], offsets[:placed], offsets[1 : placed + 1]
        contigs, is_unmapped = heads["contig"].astype(np.int64), heads["flag"] & UNMAPPED != 0
        first = np.maximum(heads["position"], 0).astype(np.int64) >> _WINDOW_BITS
        last = np.where(is_unmapped, first, np.maximum(first, ends[:placed] - 1 >> _WINDOW_BITS))
        levels_up = np.searchsorted(8 ** np.arange(depth), first ^ last, side="right")
        bins, keys = _first_bin(depth - levels_up) + (first >> 3 * levels_up), contigs << _CONTIG_SHIFT
        return cls._reduced(
            np.column_stack([keys | bins, starts, stops]),
            np.column_stack([keys | last, starts]),
            np.column_stack([contigs, starts, stops, ~is_unmapped, is_unmapped]),
            len(records) - placed,
        )

    @classmethod
    def merged(cls, parts: Sequence[Self], file_offsets: Sequence[int]) -> Self:
        """Of parts that follow one another from these places on."""
        pairs = [(part, offset << 16) for part, offset in zip(parts, file_offsets, strict=True)]
        return cls._reduced(
            np.concatenate([part.chunks + np.array([0, shift, shift]) for part, shift in pairs]),
            np.concatenate([part.reaches + np.array([0, shift]) for part, shift in pairs]),
            np.concatenate([part.contigs + np.array([0, shift, shift, 0, 0]) for part, shift in pairs]),
            sum(part.unplaced for part in parts),
        )

    @classmethod
    def _reduced(cls, chunks: Ints, reaches: Ints, contigs: Ints, unplaced: int) -> Self:
        """A bin's runs that meet in a block become one."""
        chunks = chunks[np.argsort(chunks[:, 0], kind="stable")]
        is_apart = chunks[:, 1] >> 16 > np.roll(chunks[:, 2], 1) >> 16
        firsts = np.flatnonzero((np.diff(chunks[:, 0], prepend=-1) > 0) | is_apart)
        chunks = np.column_stack([chunks[firsts, :2], np.maximum.reduceat(chunks[:, 2], firsts)])
        reaches = reaches[np.diff(np.maximum.accumulate(reaches[:, 0]), prepend=-1) > 0]
        firsts = np.flatnonzero(np.diff(contigs[:, 0], prepend=-1))
        ends, counts = np.maximum.reduceat(contigs[:, 2], firsts), np.add.reduceat(contigs[:, 3:], firsts)
        return cls(chunks, reaches, np.column_stack([contigs[firsts, :2], ends, counts]), unplaced)

    def write(self, path: Path, genome: Genome) -> None:
        is_csi, depth = genome.needs_csi, _depth(genome)
        contigs = [bytes(4 if is_csi else 8)] * len(genome.names)
        for contig, *totals in self.contigs.tolist():
            contigs[contig] = b"".join(self._contig(contig, totals, depth, is_csi))
        head = b"CSI\1" + struct.pack("<3i", _WINDOW_BITS, depth, 0) if is_csi else b"BAI\1"
        data = b"".join([head, struct.pack("<i", len(contigs)), *contigs, struct.pack("<Q", self.unplaced)])
        path.write_bytes(as_blocks(data) + END_OF_FILE if is_csi else data)

    def _contig(self, contig: int, totals: Sequence[int], depth: int, is_csi: bool) -> Iterator[bytes]:
        bounds = contig << _CONTIG_SHIFT, contig + 1 << _CONTIG_SHIFT
        chunks, reaches = (
            rows[slice(*(bisect_left(rows[:, 0], key) for key in bounds))] for rows in (self.chunks, self.reaches)
        )
        reached = reaches[:, 0] & _NUMBER
        linear = reaches[np.searchsorted(reached, np.arange(reached[-1] + 1)), 1]
        bins, firsts, counts = np.unique(chunks[:, 0] & _NUMBER, return_index=True, return_counts=True)
        levels = np.searchsorted(_first_bin(np.arange(depth + 1)), bins, side="right") - 1
        lowest = linear[bins - _first_bin(levels) << 3 * (depth - levels)]

        def head(number: int, offset: int, count: int) -> bytes:
            return struct.pack("<IQi", number, offset, count) if is_csi else struct.pack("<Ii", number, count)

        yield struct.pack("<i", len(bins) + 1)
        for number, offset, first, count in np.column_stack([bins, lowest, firsts, counts]).tolist():
            yield head(number, offset, count) + chunks[first : first + count, 1:].tobytes()
        yield head(int(_first_bin(depth + 1)) + 1, 0, 2) + struct.pack("<4Q", *totals)
        if not is_csi:
            yield struct.pack("<i", len(linear)) + linear.tobytes()
