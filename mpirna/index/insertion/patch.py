"""Some junctions as a patch that goes into an index where it lies, and can be taken out again.

The patch lies in the same memory, beyond where the index will end: the old bytes that it replaces, both strands of all
junctions' sequences, and the new suffixes in order.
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

SUFFIX = np.dtype([("place", "<i8"), ("start", "<u4"), ("key", "<u4")])
MAX_JUNCTION_BYTES = 1 << 31
_ALIGNMENT = 64


class Crew(Protocol):
    """The processes that share a copy of the index. Each method ends when all of them are through."""

    @property
    def size(self) -> int:
        """With those of the other copies."""

    def each(self, items: Sequence[T]) -> Iterator[T]:
        """This process's share."""

    def in_waves(self, items: Sequence[T], read: Callable[[T], Bytes]) -> Iterator[tuple[T, Bytes]]:
        """The same, but it gets an item only when all before it have been read."""

    def among_copies(self, rows: Rows, cuts: Sequence[int]) -> Iterator[int]:
        """Its share of the parts between the cuts, which it fills. All copies then have all rows."""


def room_for(shape: Shape, new_junctions: int) -> int:
    """The bytes of the index with a patch."""
    return _layout(shape, new_junctions)[-1]


def _layout(old: Shape, added: int) -> list[int]:
    """Where the patch's four arrays start, and where it ends."""
    suffixes = 4 * old.overhang * added
    new = replace(old, junctions=old.junctions + added, suffixes=old.suffixes + suffixes)
    sizes = new.end, old.junction_bytes, old.table_bytes, 2 * new.junction_bytes + MARGIN, suffixes * SUFFIX.itemsize
    return list(accumulate(size + -size % _ALIGNMENT for size in sizes))


class Patch:
    """All of a crew make it and call its methods together."""

    def __init__(self, memory: Bytes, old: Shape, rows: Ints, is_new: Mask, crew: Crew, block: int) -> None:
        """`rows` are all junctions. Work is cut into blocks of so many entries, which must be a multiple of 8."""
        self._memory, self._old, self._is_new, self._crew, self._block = memory, old, is_new, crew, block
        self._old_sequences, self._old_table, self._text, room = (
            memory[start:stop] for start, stop in pairwise(_layout(old, int(is_new.sum())))
        )
        self.shape = replace(old, junctions=len(rows))
        self._write_text(rows)
        self._suffixes = self._search(room.view(SUFFIX))
        self.shape = replace(self.shape, suffixes=old.suffixes + len(self._suffixes))

    def apply(self, moves_first_suffix: bool) -> None:
        """Before 2.7.11, STAR leaves the entry of the first junction's first suffix as it was."""
        memory, old, new, suffixes = self._memory, self._old, self.shape, self._suffixes
        self._copy(memory[GENOME_AT + old.bases :], self._old_sequences, old.junction_bytes)
        self._copy(memory[old.table_at :], self._old_table, old.table_bytes)
        kept, places = np.flatnonzero(~self._is_new), suffixes["place"]
        shifts = _shifts(np.arange(len(kept)), kept, old, new)
        source = _merge.Renumbering(memory, old, shifts, -1 if moves_first_suffix else old.bases)

        def grown(block: range) -> Bytes:
            before = bisect_left(range(len(places)), block.start, key=lambda number: places[number] + number)
            return source.grown(block.start, block.stop, suffixes, before, new.junction_bytes)

        # The array moves up, so its end goes first.
        for block, data in self._crew.in_waves(self._blocks(new.suffixes)[::-1], grown):
            _write(memory[new.suffixes_at :], new.suffixes, new.suffix_bits, block, data)
        for block in self._crew.each(self._blocks(new.prefixes, 8)):
            data = _merge.updated_table(self._old_table, old, block.start, block.stop, suffixes)
            _write(memory[new.table_at :], new.prefixes, new.table_bits, block, data)
        self._finish(self._text, new)

    def revert(self) -> None:
        memory, old, new, suffixes = self._memory, self._old, self.shape, self._suffixes
        kept = np.flatnonzero(~self._is_new)
        source = _merge.Renumbering(memory, new, _shifts(kept, np.arange(len(kept)), new, old), -1)

        def shrunk(block: range) -> Bytes:
            return source.shrunk(block.start, block.stop, suffixes, bisect_right(suffixes["place"], block.start))

        for block, data in self._crew.in_waves(self._blocks(old.suffixes), shrunk):
            _write(memory[old.suffixes_at :], old.suffixes, old.suffix_bits, block, data)
        self._copy(self._old_table, memory[old.table_at :], old.table_bytes)
        self._finish(self._old_sequences, old)

    def _write_text(self, rows: Ints) -> None:
        shape, half = self.shape, self.shape.junction_bytes
        flanks = sliding_window_view(self._memory[GENOME_AT - MARGIN :], shape.overhang)
        forward, reverse = self._text[: 2 * half].reshape(2, len(rows), shape.junction_length)
        self._text[2 * half :] = SPACER
        for block in self._crew.each(self._blocks(len(rows), 256)):
            own = forward[block.start : block.stop]
            own[:, :-1] = flanks[flank_starts(rows[block.start : block.stop], shape.overhang)].reshape(len(own), -1)
            own[:, -1] = SPACER
            reverse[::-1, ::-1][block.start : block.stop] = own ^ (own < 4) * np.uint8(3)

    def _search(self, room: Rows) -> Rows:
        """Parts hold the suffixes that begin in certain ways, so they follow one another once each is sorted."""
        text, shape, length = self._text, self.shape, 2 * self.shape.overhang
        forward = np.flatnonzero(self._is_new) * shape.junction_length
        sequences = np.concatenate([forward, 2 * shape.junction_bytes - length - forward])
        before = np.cumsum([0, *_search.count_by_bin(text, sequences, length)])
        parts = self._crew.size * (1 + before[-1] // (2 * self._block * self._crew.size))
        bins = np.searchsorted(before, np.linspace(0, before[-1], parts + 1)).tolist()
        cuts = before[bins].tolist()
        for part in self._crew.among_copies(room, cuts):
            own = room[cuts[part] : cuts[part + 1]]
            keys = _search.keys_in(text, sequences, length, bins[part], bins[part + 1] - bins[part], len(own))
            keys.sort()
            _search.place_all(keys, text, self._memory, GENOME_AT, self._old, own)
        return room[: cuts[-1]]

    def _finish(self, sequences: Bytes, shape: Shape) -> None:
        shape.frame(self._memory)
        self._copy(sequences, self._memory[GENOME_AT + shape.bases :], shape.junction_bytes)

    def _copy(self, source: Bytes, target: Bytes, size: int) -> None:
        for block in self._crew.each(self._blocks(size)):
            target[block.start : block.stop] = source[block.start : block.stop]

    def _blocks(self, count: int, smaller_by: int = 1) -> list[range]:
        step = 8 * max(1, self._block // 8 // smaller_by)
        return [range(start, min(start + step, count)) for start in range(0, count, step)]


def _shifts(numbers: Ints, new_numbers: Ints, shape: Shape, new_shape: Shape) -> Ints:
    """How far suffixes move when junctions get new numbers. The reverse strand begins with the last junction."""
    shifts, added = np.zeros((shape.junctions + 1, 2), np.int64), new_shape.junctions - shape.junctions
    shifts[numbers, 0] = new_numbers - numbers
    shifts[shape.junctions - 1 - numbers, 1] = added - (new_numbers - numbers)
    shifts[-1, 1] = added
    return shifts * shape.junction_length


def _write(array: Bytes, entries: int, bits: int, block: range, data: Bytes) -> None:
    start, stop = (
        block.start * bits // 8,
        block.stop * bits // 8 if block.stop < entries else packed_bytes(entries, bits),
    )
    array[start:stop] = data[: stop - start]
