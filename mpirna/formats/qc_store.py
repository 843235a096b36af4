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
    """The contents of qc.h5."""

    samples: list[str] = field(default_factory=list)
    notes: dict[str, list[str]] = field(default_factory=dict)
    """The columns that the user added to the sample sheet."""
    curves: dict[str, Floats] = field(default_factory=dict)
    """Arrays with a row for every sample, and NaN where a sample has no value."""
    relations: dict[str, Floats] = field(default_factory=dict)

    def write(self, path: Path) -> None:
        with h5py.File(path, "w") as file:
            file.attrs["format_version"] = FORMAT_VERSION
            file["samples"] = np.array(self.samples, h5py.string_dtype())
            file["notes"] = json.dumps(self.notes)
            for name in _GROUPS:
                file.create_group(name).update(getattr(self, name))

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the file, or return an empty store if there is none."""
        if not path.exists():
            return cls()
        try:
            with h5py.File(path, "r", locking=False) as file:
                if file.attrs["format_version"] > FORMAT_VERSION:
                    raise MpirnaError(f"{path}: a later mpirna wrote it. Upgrade mpirna to read it.")
                curves = {name: dataset[()] for name, dataset in file["curves"].items()}
                relations = {name: dataset[()] for name, dataset in file["relations"].items()}
                samples = file["samples"].asstr()[()].tolist()
                notes = json.loads(file["notes"][()])
                return cls(samples, notes, curves, relations)
        except OSError as error:
            raise MpirnaError(f"{path}: it is damaged. Run the command that wrote it again.") from error
