"""A BAM file that many ranks write: each compresses parts, and copies them to their places once all sizes are known."""

import os
from collections.abc import Sequence
from functools import reduce
from io import BytesIO
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
from isal import isal_zlib

from mpirna.errors import LostWorkError
from mpirna.formats.arrays import Ints
from mpirna.formats.bam import BLOCK_BYTES, END_OF_FILE, write_blocks
from mpirna.formats.files import refreshed
from mpirna.formats.records import Records

COMPRESSION_LEVEL = 2


class Seal(NamedTuple):
    size: int
    checksum: int

    @classmethod
    def of(cls, data: bytes | memoryview) -> "Seal":
        return cls(len(data), isal_zlib.crc32(data))


def write_part(path: Path, records: Records) -> tuple[Seal, Ints]:
    """With the records' virtual offsets in it, and that of its end."""
    starts = np.cumsum([0, *write_blocks(blocks := BytesIO(), records.data.data, COMPRESSION_LEVEL)])
    path.write_bytes(blocks.getbuffer())
    numbers, within = np.divmod(records.offsets[:-1], BLOCK_BYTES)
    return Seal.of(blocks.getbuffer()), np.append(starts[numbers] << 16 | within, starts[-1] << 16)


class FileLayout:
    def __init__(self, bam: Path, header: Seal, parts: Sequence[Seal]) -> None:
        self._bam, self._seals = bam, [header, *parts, Seal.of(END_OF_FILE)]
        *self.offsets, self._last, self._size = accumulate(seal.size for seal in self._seals)
        """Of the parts."""

    @property
    def checksum(self) -> int:
        return reduce(lambda total, seal: isal_zlib.crc32_combine(total, seal.checksum, seal.size), self._seals, 0)

    def create(self, header: bytes) -> None:
        """At its full size: beyond a file's end an NFS client writes whole pages, and so over a neighbour's bytes."""
        with self._bam.open("wb") as out:
            out.write(header)
            out.seek(self._last)
            out.write(END_OF_FILE)

    def place(self, number: int, part: Path) -> None:
        if Seal.of(data := part.read_bytes()) != self._seals[1 + number]:
            raise LostWorkError(f"{part}: it is not as it was written")
        part.unlink()
        with open(os.open(refreshed(self._bam), os.O_WRONLY), "wb") as out:
            out.seek(self.offsets[number])
            out.write(data)

    def check(self, number: int) -> None:
        """Once all parts are placed. The first answers for the header too, and the last for the end."""
        with self._bam.open("rb") as file:
            first, stop = 1 + number - (number == 0), 2 + number + (number == len(self.offsets) - 1)
            file.seek(self.offsets[number] if first else 0)
            is_whole = all(Seal.of(file.read(seal.size)) == seal for seal in self._seals[first:stop])
        if not is_whole or self._bam.stat().st_size != self._size:
            raise LostWorkError(f"{self._bam}: it is not as it was written")
