"""A marker says that some files are finished, and with which settings.

Version 1 has no checksums, neither of its files nor of itself. Only the entries inside a journal have some.
Version 3 is used only in the journal of `count`, where it gives each stage of a sample its own marker. All other
markers stay at version 2, so that earlier releases can share a prepared reference with this one.
"""

import hashlib
import json
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from mpirna.errors import MpirnaError
from mpirna.formats.files import checksum_of
from mpirna.formats.state.journal import Journal

FILE_VERSION = 2
FORMAT_VERSION = 3
_DIGEST_LENGTH = 16
Settings = dict[str, object]
"""Settings under the names that users know them by, such as flags."""


@dataclass(frozen=True)
class Marker:
    """The record of a finished piece of work: its settings, its files and what it found."""

    settings: Settings
    files: dict[str, int]
    """The files' sizes, by their paths within the output folder."""
    facts: dict[str, Any]
    checksums: dict[str, list[int]] = field(default_factory=dict)
    """Each file's CRC-32, and the time of its last change in nanoseconds."""
    payload: bytes = b""
    """Data that is kept with the marker. In a journal it follows the marker's one line."""

    @classmethod
    def of(
        cls,
        settings: Settings,
        files: Iterable[Path],
        out: Path,
        facts: Mapping[str, object] | None,
        payload: bytes = b"",
        known_checksums: Mapping[Path, int] = {},
    ) -> Self:
        """Return a marker for finished `files` in the folder `out`. Those without a known checksum are read."""
        named = {str(file.relative_to(out)): file for file in files}
        checksums = {
            name: [known_checksums.get(file) or checksum_of(file), file.stat().st_mtime_ns]
            for name, file in named.items()
        }
        sizes = {name: file.stat().st_size for name, file in named.items()}
        return cls(as_stored(settings), sizes, dict(facts or {}), checksums, payload)

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """Return the marker in this file, or None if it is missing or damaged."""
        try:
            return cls.parse(path.read_bytes(), path)
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, AttributeError):
            return None

    @classmethod
    def parse(cls, text: bytes, source: Path) -> Self:
        """Return the marker that `text` holds. Raise ValueError if its checksum, the seal, does not match."""
        line, _, payload = text.partition(b"\n")
        fields = json.loads(line)
        if "seal" in fields and fields.pop("seal") != _seal_of(fields):
            raise ValueError(f"{source} is damaged")
        if fields.pop("format_version") > FORMAT_VERSION:
            raise MpirnaError(f"{source}: a later mpirna wrote it. Upgrade mpirna, or start afresh with --force.")
        return cls(**fields, payload=payload)

    def text(self, version: int = FILE_VERSION) -> bytes:
        """Return the marker as it is stored: one line of JSON, and then the payload if there is one."""
        fields = {"format_version": version, **vars(self)}
        del fields["payload"]
        line = json.dumps(fields | {"seal": _seal_of(fields)}, default=str).encode()
        return line + b"\n" + self.payload if self.payload else line

    def changes(self, settings: Settings) -> list[str]:
        """Return the names of the settings that differ from the marker's."""
        if settings == self.settings:
            return []
        stored = as_stored(settings)
        return [name for name in stored | self.settings if stored.get(name) != self.settings.get(name)]

    def is_intact(self, out: Path, reads_all: bool = False) -> bool:
        """Tell whether all the marker's files are as they were written.

        Unless `reads_all` is true, a file whose size and time are unchanged is trusted without being read.
        """
        for name, size in self.files.items():
            file = out / name
            if not file.is_file():
                return False
            status = file.stat()
            if status.st_size != size:
                return False
            if name in self.checksums:
                checksum, modified = self.checksums[name]
                must_read = reads_all or status.st_mtime_ns != modified
                if must_read and checksum_of(file) != checksum:
                    return False
            elif reads_all and name.endswith(".journal") and not Journal(file.parent).is_whole:
                return False
        return True


def as_stored(settings: Settings) -> Settings:
    """Return the settings as they are after a round trip through JSON."""
    return dict(json.loads(json.dumps(settings, default=str)))


def _seal_of(fields: Mapping[str, object]) -> int:
    """Return the checksum of a marker's fields."""
    return zlib.crc32(json.dumps(fields, default=str).encode())


def digest_of(settings: object) -> str:
    """Return a short hash of a JSON value. The order of its keys does not matter."""
    text = json.dumps(settings, default=str, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:_DIGEST_LENGTH]
