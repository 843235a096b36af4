"""A BAM file that many ranks write.

1. Each rank compresses parts into files of their own, with `write_part`.
2. Once the sizes of all parts are known, a `FileLayout` gives each part its offset, and one rank creates the file.
3. Each rank copies its parts to their offsets, with `FileLayout.copy_part`.
4. Once all parts are in the file, each is read back, with `FileLayout.check`.
"""

import os
from collections.abc import Sequence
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


class SizeAndChecksum(NamedTuple):
    """The size and the CRC-32 of some bytes, by which they are checked when they are read back."""

    size: int
    checksum: int

    @classmethod
    def of(cls, data: bytes | memoryview) -> "SizeAndChecksum":
        return cls(len(data), isal_zlib.crc32(data))


def write_part(path: Path, records: Records) -> tuple[SizeAndChecksum, Ints]:
    """Compress the records into a file. Return its seal, and the virtual offsets of its records and of its end."""
    blocks = BytesIO()
    block_sizes = write_blocks(blocks, records.data.data, COMPRESSION_LEVEL)
    block_starts = np.cumsum([0, *block_sizes])
    path.write_bytes(blocks.getbuffer())
    block_numbers, offsets_in_block = np.divmod(records.offsets[:-1], BLOCK_BYTES)
    virtual_offsets = np.append((block_starts[block_numbers] << 16) | offsets_in_block, block_starts[-1] << 16)
    return SizeAndChecksum.of(blocks.getbuffer()), virtual_offsets


class FileLayout:
    """Where the header, the parts and the closing block lie in the BAM file."""

    def __init__(self, bam: Path, header: SizeAndChecksum, parts: Sequence[SizeAndChecksum]) -> None:
        self._bam = bam
        self._seals = [header, *parts, SizeAndChecksum.of(END_OF_FILE)]
        ends = list(accumulate(seal.size for seal in self._seals))
        self.offsets = ends[:-2]
        """The offset in the file at which each part starts."""
        self._closing_block_at = ends[-2]
        self._size = ends[-1]

    @property
    def checksum(self) -> int:
        """The CRC-32 of the whole file."""
        total = 0
        for seal in self._seals:
            total = isal_zlib.crc32_combine(total, seal.checksum, seal.size)
        return total

    def create(self, header: bytes) -> None:
        """Create the file at its full size, with its header and closing block.

        Beyond a file's end an NFS client writes whole pages, and so would write over a neighbouring part's bytes.
        """
        with self._bam.open("wb") as out:
            out.write(header)
            out.seek(self._closing_block_at)
            out.write(END_OF_FILE)

    def copy_part(self, number: int, part: Path) -> None:
        """Check the file of part `number`, remove it, and write its bytes at their offset in the BAM file."""
        data = part.read_bytes()
        if SizeAndChecksum.of(data) != self._seals[1 + number]:
            raise LostWorkError(f"{part}: it is not as it was written")
        part.unlink()
        with open(os.open(refreshed(self._bam), os.O_WRONLY), "wb") as out:
            out.seek(self.offsets[number])
            out.write(data)

    def check(self, number: int) -> None:
        """Read back part `number` and check it, once all parts are in the file.

        The header is checked with the first part, and the closing block with the last.
        """
        is_first = number == 0
        is_last = number == len(self.offsets) - 1
        first_seal = 0 if is_first else 1 + number
        last_seal = 2 + number if is_last else 1 + number
        with self._bam.open("rb") as file:
            file.seek(0 if is_first else self.offsets[number])
            is_whole = all(
                SizeAndChecksum.of(file.read(seal.size)) == seal for seal in self._seals[first_seal : last_seal + 1]
            )
        if not is_whole or self._bam.stat().st_size != self._size:
            raise LostWorkError(f"{self._bam}: it is not as it was written")
