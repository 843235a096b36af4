"""A BAM file on scratch that gathers records until they are worth a counter's call."""

from io import BytesIO
from pathlib import Path

import numpy as np
from isal import isal_zlib

from mpirna.errors import LostWorkError
from mpirna.formats.bam import END_OF_FILE, write_whole_records
from mpirna.formats.files import checksum_of
from mpirna.formats.records import Records


class GrowingBam:
    """A BAM file that records are appended to. `reads` counts the reads or pairs in it."""

    def __init__(self, path: Path, header_blocks: bytes) -> None:
        self.reads = 0
        self._path = path
        self._checksum = 0
        path.unlink(missing_ok=True)
        self._append(header_blocks)

    def add(self, records: Records, compression: int) -> None:
        """Append these records, which must be whole templates."""
        blocks = BytesIO()
        write_whole_records(blocks, records, compression)
        self._append(blocks.getbuffer())
        self.reads += 1 + int(np.count_nonzero(np.diff(records.templates)))

    def finish(self) -> Path:
        """End the file, check that it is as it was written, and return its path.

        featureCounts would count a file that is cut short, and say nothing.
        """
        self._append(END_OF_FILE)
        if checksum_of(self._path) != self._checksum:
            raise LostWorkError(f"{self._path}: it is not as it was written")
        return self._path

    def _append(self, blocks: bytes | memoryview) -> None:
        with self._path.open("ab") as file:
            file.write(blocks)
        self._checksum = isal_zlib.crc32(blocks, self._checksum)
