"""A marker says that some files are finished, and with which settings.

Version 1 has no checksums, neither of its files nor of itself. Only a journal's own entries have some.
Up to version 2, `count` has one marker for all stages of a sample.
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

FORMAT_VERSION = 3
Settings = dict[str, object]
"""By the name that users know each by, such as a flag."""


@dataclass(frozen=True)
class Marker:
    settings: Settings
    files: dict[str, int]
    """Their sizes, by their paths within the output folder."""
    facts: dict[str, Any]
    checksums: dict[str, list[int]] = field(default_factory=dict)
    """Each file's CRC-32, and the time of its last change in nanoseconds."""
    payload: bytes = b""
    """In a journal it follows the marker's one line."""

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
        named = {str(file.relative_to(out)): file for file in files}
        checksums = {
            name: [known_checksums.get(file) or checksum_of(file), file.stat().st_mtime_ns]
            for name, file in named.items()
        }
        sizes = {name: file.stat().st_size for name, file in named.items()}
        return cls(as_stored(settings), sizes, dict(facts or {}), checksums, payload)

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None if it is missing or damaged."""
        try:
            return cls.parse(path.read_bytes(), path)
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, AttributeError):
            return None

    @classmethod
    def parse(cls, text: bytes, source: Path) -> Self:
        line, _, payload = text.partition(b"\n")
        fields = json.loads(line)
        if "seal" in fields and fields.pop("seal") != _seal_of(fields):
            raise ValueError(f"{source} is damaged")
        if fields.pop("format_version") > FORMAT_VERSION:
            raise MpirnaError(f"{source}: a later mpirna wrote it. Upgrade mpirna, or start afresh with --force.")
        return cls(**fields, payload=payload)

    def text(self) -> bytes:
        fields = {"format_version": FORMAT_VERSION, **vars(self)}
        del fields["payload"]
        line = json.dumps(fields | {"seal": _seal_of(fields)}, default=str).encode()
        return line + b"\n" + self.payload if self.payload else line

    def changes(self, settings: Settings) -> list[str]:
        """The names of those that differ."""
        if settings == self.settings:
            return []
        stored = as_stored(settings)
        return [name for name in stored | self.settings if stored.get(name) != self.settings.get(name)]

    def is_intact(self, out: Path, reads_all: bool = False) -> bool:
        """Unless it `reads_all`, it trusts a file whose size and time are as they were."""
        for name, size in self.files.items():
            if not (out / name).is_file() or (status := (out / name).stat()).st_size != size:
                return False
            if name in self.checksums:
                checksum, modified = self.checksums[name]
                if (reads_all or status.st_mtime_ns != modified) and checksum_of(out / name) != checksum:
                    return False
            elif reads_all and name.endswith(".journal") and not Journal((out / name).parent).is_whole:
                return False
        return True


def as_stored(settings: Settings) -> Settings:
    """Return the settings as they are after a round trip through JSON."""
    return dict(json.loads(json.dumps(settings, default=str)))


def _seal_of(fields: Mapping[str, object]) -> int:
    return zlib.crc32(json.dumps(fields, default=str).encode())


def digest_of(settings: object) -> str:
    return hashlib.sha256(json.dumps(settings, default=str, sort_keys=True).encode()).hexdigest()[:16]
