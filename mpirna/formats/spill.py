"""What a shuffle moves, and the files in which it waits: runs that are each sorted by bucket.

A run consists of its blocks in the buckets' order, and then a table of the offset at which each bucket's blocks begin.
A block holds items of one bucket. It starts with its compressed length. Three things follow, compressed together: the
length of the items' rows, the rows, and the items' data.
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
from mpirna.formats.arrays import Bytes, Ints, Rows, run_edges

_LENGTH = struct.Struct("<I")
_SPAN = struct.Struct("<qq")
"""Two neighbouring entries of a run's table: where a bucket's blocks begin and end."""
_TABLE_ENTRY_BYTES = 8
_WRITE_BUFFER_BYTES = 1 << 20
_BYTES_PER_BUCKET = 32 << 10
"""A run is enlarged, to twice its size at most, until it has this many bytes for each bucket."""


@dataclass(frozen=True)
class Items:
    """A batch of items that a shuffle moves.

    Item i goes to `buckets[i]`. It consists of `rows[i]`, of a fixed size, and `data[offsets[i]:offsets[i + 1]]`.
    """

    buckets: Ints
    rows: Bytes
    data: Bytes
    offsets: Ints

    @classmethod
    def of_rows(cls, buckets: Ints, rows: Rows | Ints) -> Self:
        """Return items that have rows but no data. There must be at least one row."""
        as_bytes = np.ascontiguousarray(rows).view(np.uint8).reshape(len(rows), -1)
        return cls(buckets, as_bytes, np.empty(0, np.uint8), np.zeros(len(rows) + 1, np.int64))

    @property
    def size(self) -> int:
        """The number of bytes that the items take in memory."""
        return self.buckets.nbytes + self.rows.nbytes + self.data.nbytes + self.offsets.nbytes

    def take(self, which: Ints) -> "Items":
        """Return a copy of the items at these indices."""
        starts = self.offsets[which]
        offsets = np.concatenate([[0], np.cumsum(self.offsets[which + 1] - starts)])
        data = _records.copy_records(self.data, starts, offsets)
        return Items(self.buckets[which], self.rows.take(which, axis=0), data, offsets)

    def in_parts(self, which: Ints, part_bytes: int) -> Iterator["Items"]:
        """Return an iterator over copies of the items at these indices, in parts of about `part_bytes`."""
        per_part = max(1, part_bytes * len(self.buckets) // self.size)
        return (self.take(which[start : start + per_part]) for start in range(0, len(which), per_part))


@dataclass(frozen=True)
class Spill:
    """One rank's file of runs."""

    path: Path
    runs: list[tuple[int, int]]
    """For each run, the offset at which it begins and the offset of its table."""

    def blocks(self, bucket: int) -> Iterator[tuple[memoryview, memoryview]]:
        """Yield the rows and the data of each of this bucket's blocks."""
        try:
            with self.path.open("rb", buffering=0) as file:
                for run_start, table_start in self.runs:
                    span = os.pread(file.fileno(), _SPAN.size, table_start + _TABLE_ENTRY_BYTES * bucket)
                    start, end = _SPAN.unpack(span)
                    if not run_start <= start <= end <= table_start:
                        raise ValueError("a damaged table")
                    yield from self._blocks_in(memoryview(os.pread(file.fileno(), end - start, start)))
        except (FileNotFoundError, ValueError, struct.error) as error:
            raise LostWorkError(f"{self.path}: it is not as it was written") from error

    def _blocks_in(self, stored: memoryview) -> Iterator[tuple[memoryview, memoryview]]:
        """Decompress consecutive blocks, and yield the rows and the data of each."""
        while stored:
            end = _LENGTH.size + _LENGTH.unpack_from(stored)[0]
            block = memoryview(zstd.decompress_checked(stored[_LENGTH.size : end], self.path))
            stored = stored[end:]
            rows_end = _LENGTH.size + _LENGTH.unpack_from(block)[0]
            yield block[_LENGTH.size : rows_end], block[rows_end:]


class SpillWriter:
    """A writer that collects items in memory, and appends them to a file one run at a time.

    The more a run holds, the larger its blocks, so that many buckets cost little more than few.
    """

    def __init__(self, path: Path, buckets: int, run_bytes: int, block_bytes: int) -> None:
        self._spill = Spill(path, [])
        self._bucket_count = buckets
        self._block_bytes = block_bytes
        self._run_bytes = min(max(run_bytes, buckets * _BYTES_PER_BUCKET), 2 * run_bytes)
        self._waiting: list[tuple[Ints, Bytes, Ints]] = []
        """For each batch that is not yet written: its buckets, its rows, and where its items start in `_data`."""
        self._waiting_bytes = 0
        self._data = np.empty(0, np.uint8)
        """The waiting items' data. It lies in one array, whose pages take memory only once they are written."""
        self._filled = 0
        """The number of bytes of `_data` that are in use."""

    def add(self, items: Items) -> None:
        """Add items to the current run. If they do not fit, write that run first."""
        # Writing a run joins its items' rows, buckets and offsets into new arrays, so those are held twice then.
        peak_bytes = 2 * items.size - len(items.data)
        if self._waiting_bytes + peak_bytes > self._run_bytes:
            self._write_run()
        needed_bytes = max(items.size, self._run_bytes)
        if len(self._data) < needed_bytes:
            self._data = np.empty(needed_bytes, np.uint8)
        self._data[self._filled : self._filled + len(items.data)] = items.data
        self._waiting.append((items.buckets, items.rows, self._filled + items.offsets[:-1]))
        self._waiting_bytes += peak_bytes
        self._filled += len(items.data)

    def finish(self) -> Spill:
        """Write the last run, and return the object that reads the file."""
        self._write_run()
        self._data = np.empty(0, np.uint8)
        return self._spill

    def _write_run(self) -> None:
        """Sort the waiting items by bucket, and append them to the file as one run."""
        if not self._waiting:
            return
        buckets, rows, starts = map(np.concatenate, zip(*self._waiting, strict=True))
        run = Items(buckets, rows, self._data[: self._filled], np.append(starts, self._filled))
        self._waiting = []
        self._waiting_bytes = 0
        self._filled = 0

        bucket_bytes = [0] * self._bucket_count
        compress = zstd.compressor()
        # Numbers of up to 16 bits get a radix sort.
        smallest_type = np.min_scalar_type(self._bucket_count)
        order = np.argsort(buckets.astype(smallest_type), kind="stable")
        with self._spill.path.open("ab", buffering=_WRITE_BUFFER_BYTES) as file:
            run_start = file.tell()
            for part in run.in_parts(order, self._block_bytes):
                for bucket, block in _blocks_of(part):
                    compressed = compress(b"".join(block))
                    bucket_bytes[bucket] += file.write(_LENGTH.pack(len(compressed)) + compressed)
            self._spill.runs.append((run_start, file.tell()))
            table = np.cumsum([run_start, *bucket_bytes], dtype="<i8")
            file.write(table.data)


def _blocks_of(part: Items) -> Iterator[tuple[int, Sequence[bytes | memoryview]]]:
    """Yield each bucket of items that are sorted by bucket, with the three pieces of its uncompressed block."""
    edges = run_edges(part.buckets)
    rows = part.rows.reshape(-1).data
    data = part.data.data
    row_spans = pairwise((edges * part.rows.shape[1]).tolist())
    data_spans = pairwise(part.offsets[edges].tolist())
    buckets = part.buckets[edges[:-1]].tolist()
    for bucket, (rows_start, rows_end), (data_start, data_end) in zip(buckets, row_spans, data_spans, strict=True):
        yield bucket, (_LENGTH.pack(rows_end - rows_start), rows[rows_start:rows_end], data[data_start:data_end])
