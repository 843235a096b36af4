"""Some junctions as a patch that goes into an index where it lies, and can be taken out again.

The patch lies in the same memory, beyond where the index will end: the old bytes that it replaces, both strands of all
junctions' sequences, and the new suffixes in order.

All processes of a crew take these steps together, each on its share of the blocks:

1. They write both strands of the junctions' sequences, which are called the text.
2. They sort the new junctions' suffixes, and find where each goes in the suffix array. The copies of the index share
   this work, and exchange the results.
3. They save the old junctions' sequences and the old table of prefixes.
4. They merge the new suffixes into the suffix array. It is rewritten where it lies, so this goes in waves, in which all
   processes read before any writes.
5. They write the updated table of prefixes, and put the junctions' sequences behind the genome.

Making a `Patch` takes steps 1 and 2, and `apply` takes the rest.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Protocol, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mpirna.formats.arrays import Bytes, Ints, Mask, Rows
from mpirna.formats.star.segment import GENOME_AT, MARGIN, SPACER, Shape, packed_bytes
from mpirna.index.insertion import _merge, _search
from mpirna.index.insertion.junction_list import flank_starts

T = TypeVar("T")

SUFFIX = np.dtype([("old_before", "<i8"), ("start", "<u4"), ("key", "<u4")])
"""A new suffix. `old_before` is how many old suffixes come before it, and `start` is its offset in the text."""
MAX_JUNCTION_BYTES = 1 << 31
_ALIGNMENT = 64
_NO_STUCK_ENTRY = -1
"""Tells `Renumbering` that every entry of the suffix array moves with its junction."""


class Crew(Protocol):
    """The processes that share a copy of the index. Each method ends when all of them are through."""

    @property
    def size(self) -> int:
        """The number of processes, including those that work on the other copies of the index."""

    def each(self, items: Sequence[T]) -> Iterator[T]:
        """Yield this process's share of the items."""

    def in_waves(self, items: Sequence[T], read: Callable[[T], Bytes]) -> Iterator[tuple[T, Bytes]]:
        """Yield this process's share of the items, each with what `read` gave for it.

        An item is yielded only when all items before it have been read.
        """

    def fill_and_broadcast(self, rows: Rows, cuts: Sequence[int]) -> Iterator[int]:
        """Yield the numbers of this process's share of the parts between the cuts, which the caller fills in `rows`.

        Afterwards all copies have all rows.
        """


def room_for(shape: Shape, new_junctions: int) -> int:
    """Return the number of bytes that the index takes together with a patch of so many junctions."""
    return _layout(shape, new_junctions)[-1]


def _layout(old: Shape, new_junctions: int) -> list[int]:
    """Return the offsets at which the patch's four arrays start, and the offset at which it ends."""
    # At most, a suffix starts at each base of both flanks, on both strands.
    new_suffixes = 4 * old.overhang * new_junctions
    new = replace(old, junctions=old.junctions + new_junctions, suffixes=old.suffixes + new_suffixes)
    text_bytes = 2 * new.junction_bytes + MARGIN
    sizes = (new.end, old.junction_bytes, old.table_bytes, text_bytes, new_suffixes * SUFFIX.itemsize)
    aligned_sizes = (size + (-size % _ALIGNMENT) for size in sizes)
    return list(accumulate(aligned_sizes))


class Patch:
    """The change that some junctions make to an index. All of a crew make it and call its methods together."""

    def __init__(self, memory: Bytes, old: Shape, rows: Ints, is_new: Mask, crew: Crew, block: int) -> None:
        """Prepare the patch, and leave the index as it is.

        `rows` are all junctions, old and new. Work is cut into blocks of `block` entries, a multiple of 8.
        """
        self._memory = memory
        self._old = old
        self._is_new = is_new
        self._crew = crew
        self._block_entries = block
        edges = _layout(old, int(is_new.sum()))
        arrays = [memory[start:stop] for start, stop in pairwise(edges)]
        self._old_sequences, self._old_table, self._text, suffix_room = arrays
        self.shape = replace(old, junctions=len(rows))
        """The shape of the index with the patch applied."""
        self._write_text(rows)
        self._suffixes = self._find_suffixes(suffix_room.view(SUFFIX))
        self.shape = replace(self.shape, suffixes=old.suffixes + len(self._suffixes))

    def apply(self, moves_first_suffix: bool) -> None:
        """Put the junctions into the index.

        Before 2.7.11, STAR leaves the entry of the first junction's first suffix as it was. `moves_first_suffix` is
        false for such a version.
        """
        memory = self._memory
        old = self._old
        new = self.shape
        suffixes = self._suffixes
        self._copy(memory[GENOME_AT + old.bases :], self._old_sequences, old.junction_bytes)
        self._copy(memory[old.table_at :], self._old_table, old.table_bytes)

        # These are the numbers that the old junctions have among all junctions.
        new_numbers = np.flatnonzero(~self._is_new)
        shifts = _shifts(np.arange(len(new_numbers)), new_numbers, old, new)
        stuck_entry = _NO_STUCK_ENTRY if moves_first_suffix else old.bases
        source = _merge.Renumbering(memory, old, shifts, stuck_entry)
        old_indices = suffixes["old_before"]

        def grown(block: range) -> Bytes:
            """Return this block of the new suffix array."""
            # Each new suffix is pushed up by the new suffixes before it.
            numbers = range(len(old_indices))
            inserted_before = bisect_left(numbers, block.start, key=lambda number: old_indices[number] + number)
            return source.grown(block.start, block.stop, suffixes, inserted_before, new.junction_bytes)

        # The array moves up, so its end goes first.
        for block, data in self._crew.in_waves(self._blocks(new.suffixes)[::-1], grown):
            _write_packed(memory[new.suffixes_at :], new.suffixes, new.suffix_bits, block, data)
        for block in self._crew.each(self._blocks(new.prefixes, smaller_by=8)):
            data = _merge.updated_table(self._old_table, old, block.start, block.stop, suffixes)
            _write_packed(memory[new.table_at :], new.prefixes, new.table_bits, block, data)
        self._finish(self._text, new)

    def revert(self) -> None:
        """Take the junctions out of the index again."""
        memory = self._memory
        old = self._old
        new = self.shape
        suffixes = self._suffixes
        new_numbers = np.flatnonzero(~self._is_new)
        shifts = _shifts(new_numbers, np.arange(len(new_numbers)), new, old)
        source = _merge.Renumbering(memory, new, shifts, _NO_STUCK_ENTRY)

        def shrunk(block: range) -> Bytes:
            """Return this block of the old suffix array."""
            inserted_before = bisect_right(suffixes["old_before"], block.start)
            return source.shrunk(block.start, block.stop, suffixes, inserted_before)

        for block, data in self._crew.in_waves(self._blocks(old.suffixes), shrunk):
            _write_packed(memory[old.suffixes_at :], old.suffixes, old.suffix_bits, block, data)
        self._copy(self._old_table, memory[old.table_at :], old.table_bytes)
        self._finish(self._old_sequences, old)

    def _write_text(self, rows: Ints) -> None:
        """Write each junction's two flanks and a spacer, and after all of them their reverse complement."""
        shape = self.shape
        text_bytes = 2 * shape.junction_bytes
        flanks = sliding_window_view(self._memory[GENOME_AT - MARGIN :], shape.overhang)
        forward, reverse = self._text[:text_bytes].reshape(2, len(rows), shape.junction_length)
        self._text[text_bytes:] = SPACER
        for block in self._crew.each(self._blocks(len(rows), smaller_by=256)):
            sequences = forward[block.start : block.stop]
            starts = flank_starts(rows[block.start : block.stop], shape.overhang)
            sequences[:, :-1] = flanks[starts].reshape(len(sequences), -1)
            sequences[:, -1] = SPACER
            # A, C, G and T are 0 to 3, so flipping two bits gives the complement. N and the spacer stay as they are.
            reverse[::-1, ::-1][block.start : block.stop] = sequences ^ ((sequences < 4) * np.uint8(3))

    def _find_suffixes(self, room: Rows) -> Rows:
        """Fill `room` with the new junctions' suffixes in order, and return the part of it that they take.

        Suffixes fall into bins by their first bases. A part of the work is a range of bins, so the parts follow one
        another once each is sorted.
        """
        text = self._text
        shape = self.shape
        length = 2 * shape.overhang
        forward_starts = np.flatnonzero(self._is_new) * shape.junction_length
        reverse_starts = 2 * shape.junction_bytes - length - forward_starts
        starts = np.concatenate([forward_starts, reverse_starts])
        suffixes_before_bin = np.cumsum([0, *_search.count_by_bin(text, starts, length)])
        total = suffixes_before_bin[-1]
        parts_per_process = 1 + total // (2 * self._block_entries * self._crew.size)
        parts = self._crew.size * parts_per_process
        first_bins = np.searchsorted(suffixes_before_bin, np.linspace(0, total, parts + 1)).tolist()
        cuts = suffixes_before_bin[first_bins].tolist()
        for part in self._crew.fill_and_broadcast(room, cuts):
            suffixes = room[cuts[part] : cuts[part + 1]]
            bin_count = first_bins[part + 1] - first_bins[part]
            keys = _search.keys_in(text, starts, length, first_bins[part], bin_count, len(suffixes))
            keys.sort()
            _search.locate_all(keys, text, self._memory, GENOME_AT, self._old, suffixes)
        return room[: cuts[-1]]

    def _finish(self, sequences: Bytes, shape: Shape) -> None:
        """Write the sizes and margins of an index of this shape, and put the junctions' sequences behind the genome."""
        shape.frame(self._memory)
        self._copy(sequences, self._memory[GENOME_AT + shape.bases :], shape.junction_bytes)

    def _copy(self, source: Bytes, target: Bytes, size: int) -> None:
        """Copy the first `size` bytes. The crew shares the work."""
        for block in self._crew.each(self._blocks(size)):
            target[block.start : block.stop] = source[block.start : block.stop]

    def _blocks(self, count: int, smaller_by: int = 1) -> list[range]:
        """Cut `count` entries into blocks. Each starts at a multiple of 8, and so at a whole byte of a packed array."""
        step = 8 * max(1, self._block_entries // 8 // smaller_by)
        return [range(start, min(start + step, count)) for start in range(0, count, step)]


def _shifts(numbers: Ints, new_numbers: Ints, shape: Shape, new_shape: Shape) -> Ints:
    """Return how far suffixes move when the junctions with these `numbers` get `new_numbers`.

    Column 0 is for the forward strand. Column 1 is for the reverse strand, which begins with the last junction. The
    last row is for the contigs, which follow all junctions on the reverse strand.
    """
    shifts = np.zeros((shape.junctions + 1, 2), np.int64)
    added = new_shape.junctions - shape.junctions
    moves = new_numbers - numbers
    shifts[numbers, 0] = moves
    shifts[shape.junctions - 1 - numbers, 1] = added - moves
    shifts[-1, 1] = added
    return shifts * shape.junction_length


def _write_packed(array: Bytes, entries: int, bits: int, block: range, data: Bytes) -> None:
    """Write one block's `data` into a packed array of so many `entries`, each of so many `bits`."""
    is_last = block.stop >= entries
    start = block.start * bits // 8
    stop = packed_bytes(entries, bits) if is_last else block.stop * bits // 8
    array[start:stop] = data[: stop - start]
