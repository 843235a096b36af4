"""qc.h5: what the report draws beside the figures of qc.csv."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import h5py
import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.arrays import Floats

FORMAT_VERSION = 1
_GROUPS = ("curves", "relations")


@dataclass(frozen=True)
class QcStore:
    samples: list[str] = field(default_factory=list)
    notes: dict[str, list[str]] = field(default_factory=dict)
    """The sheet's own columns."""
    curves: dict[str, Floats] = field(default_factory=dict)
    """Each has a row for every sample, with NaN where that has no value."""
    relations: dict[str, Floats] = field(default_factory=dict)

    def write(self, path: Path) -> None:
        with h5py.File(path, "w") as file:
            file.attrs["format_version"] = FORMAT_VERSION
            file["samples"], file["notes"] = np.array(self.samples, h5py.string_dtype()), json.dumps(self.notes)
            for name in _GROUPS:
                file.create_group(name).update(getattr(self, name))

    @classmethod
    def read(cls, path: Path) -> Self:
        """It is empty for a folder that has none."""
        if not path.exists():
            return cls()
        try:
            with h5py.File(path, "r", locking=False) as file:
                if file.attrs["format_version"] > FORMAT_VERSION:
                    raise MpirnaError(f"{path}: a later mpirna wrote it. Upgrade mpirna to read it.")
                curves, relations = ({name: own[()] for name, own in file[group].items()} for group in _GROUPS)
                return cls(file["samples"].asstr()[()].tolist(), json.loads(file["notes"][()]), curves, relations)
        except OSError as error:
            raise MpirnaError(f"{path}: it is damaged. Run the command that wrote it again.") from error
