"""The counted reads of each barcode, which a sample's state keeps so that its cells can be called anew."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from mpirna.errors import LostWorkError
from mpirna.formats.arrays import Ints, packed, unpacked
from mpirna.formats.files import refreshed

FORMAT_VERSION = 1
FILE_NAME = "barcode-reads.npz"


class BarcodeReads(NamedTuple):
    barcodes: Ints
    """The index in the raw matrix of each barcode that has reads."""
    reads: Ints

    @classmethod
    def read(cls, state: Path) -> "BarcodeReads | None":
        """Read the file in this folder of a sample's state, if it has one."""
        file = refreshed(state / FILE_NAME)
        if not file.exists():
            return None
        stored = unpacked(file.read_bytes())
        if stored["version"] != FORMAT_VERSION:
            raise LostWorkError(f"{file}: a later release of mpirna wrote it")
        return cls(stored["barcodes"], stored["reads"])

    def to_bytes(self) -> bytes:
        arrays = {name: array.astype(np.int32) for name, array in self._asdict().items()}
        return packed({"version": np.array(FORMAT_VERSION), **arrays})
