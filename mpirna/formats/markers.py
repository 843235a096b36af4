"""A marker says that some files are finished, and with which settings."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from mpirna.errors import MpirnaError
from mpirna.formats.files import atomic

FORMAT_VERSION = 1
Settings = dict[str, object]
"""By the name that users know each by, such as a flag."""


@dataclass(frozen=True)
class Marker:
    settings: Settings
    files: dict[str, int]
    """Their sizes, by their paths within the output folder."""
    facts: dict[str, Any]

    @classmethod
    def of(cls, settings: Settings, files: Iterable[Path], out: Path, facts: Mapping[str, object] | None) -> Self:
        return cls(settings, {str(file.relative_to(out)): file.stat().st_size for file in files}, dict(facts or {}))

    @classmethod
    def read(cls, path: Path) -> Self | None:
        try:
            return cls.parse(path.read_bytes(), path)
        except (FileNotFoundError, ValueError):  # A node that loses power can leave an empty file.
            return None

    @classmethod
    def parse(cls, text: bytes, source: Path) -> Self:
        fields = json.loads(text)
        if fields.pop("format_version") > FORMAT_VERSION:
            raise MpirnaError(f"{source}: a later mpirna wrote it. Upgrade mpirna, or start afresh with --force.")
        return cls(**fields)

    def text(self) -> bytes:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, default=str).encode()

    def write(self, path: Path) -> None:
        with atomic(path) as partial:
            partial.write_bytes(self.text())

    def changes(self, settings: Settings) -> list[str]:
        """The names of those that differ."""
        stored = json.loads(json.dumps(settings, default=str))
        return [name for name in stored | self.settings if stored.get(name) != self.settings.get(name)]

    def is_intact(self, out: Path) -> bool:
        return all((out / name).is_file() and (out / name).stat().st_size == size for name, size in self.files.items())


def digest_of(settings: object) -> str:
    return hashlib.sha256(json.dumps(settings, default=str, sort_keys=True).encode()).hexdigest()[:16]
