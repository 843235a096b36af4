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
    def __init__(self, path: Path, header_blocks: bytes) -> None:
        self.reads, self._path, self._checksum = 0, path, 0
        path.unlink(missing_ok=True)
        self._append(header_blocks)

    def add(self, records: Records, compression: int) -> None:
        """`records` are whole templates."""
        write_whole_records(blocks := BytesIO(), records, compression)
        self._append(blocks.getbuffer())
        self.reads += 1 + int(np.count_nonzero(np.diff(records.templates)))

    def finish(self) -> Path:
        """featureCounts would count a file that is cut short, and say nothing."""
        self._append(END_OF_FILE)
        if checksum_of(self._path) != self._checksum:
            raise LostWorkError(f"{self._path}: it is not as it was written")
        return self._path

    def _append(self, blocks: bytes | memoryview) -> None:
        with self._path.open("ab") as file:
            file.write(blocks)
        self._checksum = isal_zlib.crc32(blocks, self._checksum)
