"""What a shuffle moves, and the files in which it waits: runs that are each sorted by bucket.

A run is its blocks in the buckets' order, and then a table of where each bucket's begin. A block holds items of one
bucket: its compressed length, and compressed, the length of their rows, the rows, and their data.
"""

import os
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np

from mpirna.errors import LostWorkError
from mpirna.formats import _records, zstd
from mpirna.formats.arrays import Bytes, Ints, Rows

_LENGTH, _SPAN = struct.Struct("<I"), struct.Struct("<qq")
_SHARE_BYTES = 32 << 10
"""A run grows, to twice its size at most, until each bucket has so much of it."""


@dataclass(frozen=True)
class Items:
    """Item i is for `buckets[i]`. It has `rows[i]`, of a fixed size, and `data[offsets[i]:offsets[i + 1]]`."""

    buckets: Ints
    rows: Bytes
    data: Bytes
    offsets: Ints

    @classmethod
    def of_rows(cls, buckets: Ints, rows: Rows | Ints) -> Self:
        """With no data. There must be at least one."""
        as_bytes = np.ascontiguousarray(rows).view(np.uint8).reshape(len(rows), -1)
        return cls(buckets, as_bytes, np.empty(0, np.uint8), np.zeros(len(rows) + 1, np.int64))

    @property
    def size(self) -> int:
        return self.buckets.nbytes + self.rows.nbytes + self.data.nbytes + self.offsets.nbytes

    def take(self, which: Ints) -> "Items":
        starts = self.offsets[which]
        offsets = np.concatenate([[0], np.cumsum(self.offsets[which + 1] - starts)])
        data = _records.copy_records(self.data, starts, offsets)
        return Items(self.buckets[which], self.rows.take(which, axis=0), data, offsets)

    def in_parts(self, which: Ints, part_bytes: int) -> Iterator["Items"]:
        count = max(1, part_bytes * len(self.buckets) // self.size)
        return (self.take(which[at : at + count]) for at in range(0, len(which), count))


@dataclass(frozen=True)
class Spill:
    """One rank's file."""

    path: Path
    runs: list[tuple[int, int]]
    """Where each begins, and where its table does."""

    def blocks(self, bucket: int) -> Iterator[tuple[memoryview, memoryview]]:
        """Each one's rows and data."""
        try:
            with self.path.open("rb", buffering=0) as file:
                for begin, table in self.runs:
                    start, end = _SPAN.unpack(os.pread(file.fileno(), _SPAN.size, table + 8 * bucket))
                    if not begin <= start <= end <= table:
                        raise ValueError("a damaged table")
                    yield from self._blocks_in(memoryview(os.pread(file.fileno(), end - start, start)))
        except (FileNotFoundError, ValueError, struct.error) as error:
            raise LostWorkError(f"{self.path}: it is not as it was written") from error

    def _blocks_in(self, stretch: memoryview) -> Iterator[tuple[memoryview, memoryview]]:
        while stretch:
            end = _LENGTH.size + _LENGTH.unpack_from(stretch)[0]
            block, stretch = memoryview(zstd.decompress_checked(stretch[_LENGTH.size : end], self.path)), stretch[end:]
            rows_end = _LENGTH.size + _LENGTH.unpack_from(block)[0]
            yield block[_LENGTH.size : rows_end], block[rows_end:]


class SpillWriter:
    """The more a run holds, the larger its blocks, so that many buckets cost little more than few."""

    def __init__(self, path: Path, buckets: int, run_bytes: int, block_bytes: int) -> None:
        self._spill, self._buckets, self._block_bytes = Spill(path, []), buckets, block_bytes
        self._run_bytes = min(max(run_bytes, buckets * _SHARE_BYTES), 2 * run_bytes)
        self._waiting: list[tuple[Ints, Bytes, Ints]] = []
        self._data, self._size = np.empty(0, np.uint8), 0
        """The data lies in one array, whose pages take memory only once they are written."""
        self._filled = 0

    def add(self, items: Items) -> None:
        if self._size + items.size > self._run_bytes:
            self._write_run()
        if len(self._data) < max(items.size, self._run_bytes):
            self._data = np.empty(max(items.size, self._run_bytes), np.uint8)
        self._data[self._filled : self._filled + len(items.data)] = items.data
        self._waiting.append((items.buckets, items.rows, self._filled + items.offsets[:-1]))
        self._size, self._filled = self._size + items.size, self._filled + len(items.data)

    def finish(self) -> Spill:
        self._write_run()
        return self._spill

    def _write_run(self) -> None:
        if not self._waiting:
            return
        buckets, rows, starts = map(np.concatenate, zip(*self._waiting, strict=True))
        run = Items(buckets, rows, self._data[: self._filled], np.append(starts, self._filled))
        self._waiting, self._size, self._filled = [], 0, 0
        sizes, squeeze = [0] * self._buckets, zstd.compressor()
        # Numbers of up to 16 bits get a radix sort.
        order = np.argsort(buckets.astype(np.min_scalar_type(self._buckets)), kind="stable")
        with self._spill.path.open("ab", buffering=1 << 20) as file:
            begin = file.tell()
            for part in run.in_parts(order, self._block_bytes):
                for bucket, block in _blocks_of(part):
                    squeezed = squeeze(b"".join(block))
                    sizes[bucket] += file.write(_LENGTH.pack(len(squeezed)) + squeezed)
            self._spill.runs.append((begin, file.tell()))
            file.write(np.cumsum([begin, *sizes], dtype="<i8").data)


def _blocks_of(part: Items) -> Iterator[tuple[int, Sequence[bytes | memoryview]]]:
    edges = np.flatnonzero(np.diff(part.buckets, prepend=-1, append=-1))
    rows, data = part.rows.reshape(-1).data, part.data.data
    spans = pairwise((edges * part.rows.shape[1]).tolist()), pairwise(part.offsets[edges].tolist())
    for bucket, (first, last), (start, end) in zip(part.buckets[edges[:-1]].tolist(), *spans, strict=True):
        yield bucket, (_LENGTH.pack(last - first), rows[first:last], data[start:end])
