"""The ledger: which files of an output folder mpirna wrote, and from which inputs."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mpirna.errors import MpirnaError
from mpirna.formats.files import checksum_of, refreshed
from mpirna.formats.state.journal import Journal, JournalWriter

FORMAT_VERSION = 1
_MOVED = "/moved/"
"""The prefix of the key of a note that a file was moved away. No file's name starts like this."""


@dataclass(frozen=True)
class FileRecord:
    """What the ledger records of a file that mpirna wrote."""

    size: int
    modified: int
    """The time of the file's last change, in nanoseconds."""
    checksum: int | None = None
    sources: list[str] | None = None
    """A digest for each input file. This and the checksum are unknown for the files of an earlier release."""

    @classmethod
    def of(cls, file: Path, checksum: int | None = None, sources: list[str] | None = None) -> Self:
        status = file.stat()
        return cls(status.st_size, status.st_mtime_ns, checksum, sources)

    def describes(self, file: Path) -> bool:
        """Tell whether the file is as it was written. It is read only if its time has changed, as in a copy."""
        if not file.is_file() or file.stat().st_size != self.size:
            return False
        if file.stat().st_mtime_ns == self.modified:
            return True
        return self.checksum is not None and checksum_of(file) == self.checksum


class Ledger:
    """The record of written files, by their paths within the output folder.

    In a run, each entry is written by one rank at most.
    """

    def __init__(self, folder: Path, is_stored: bool = True) -> None:
        """Read the ledger in `folder`. If `is_stored` is false, changes stay in memory."""
        self._folder = folder
        # Naming a file inside the folder refreshes the folder itself too.
        self._stored = Journal(refreshed(folder / "any").parent)
        self._writer = JournalWriter(folder) if is_stored else None
        self._changes: dict[str, bytes] = {}
        self.is_whole = folder.exists() and self._stored.is_whole

    def names(self) -> list[str]:
        """Return the paths of all recorded files, in no particular order."""
        return [name for name in {*self._stored, *self._changes} if not name.startswith(_MOVED)]

    def get(self, name: str) -> FileRecord | None:
        text = self._read(name)
        if not text:
            return None
        fields = json.loads(text)
        if fields.pop("format_version") > FORMAT_VERSION:
            raise MpirnaError(f"{self._folder}: a later mpirna wrote it. Upgrade mpirna, or choose another --out.")
        return FileRecord(**fields)

    def was_moved(self, name: str, written: FileRecord) -> bool:
        """Tell whether `note_moves` was called for this version of the file."""
        return self._read(_MOVED + name) == b"%d" % written.modified

    def add(self, files: Mapping[str, FileRecord]) -> None:
        entries = {name: {"format_version": FORMAT_VERSION, **vars(written)} for name, written in files.items()}
        self._append({name: json.dumps(fields).encode() for name, fields in entries.items()})

    def note_moves(self, files: Mapping[str, FileRecord]) -> None:
        """Record that these files were moved away.

        A note holds only for this version of the file, so it does not matter in which order ranks write.
        """
        self._append({_MOVED + name: b"%d" % written.modified for name, written in files.items()})

    def _read(self, key: str) -> bytes:
        return self._changes.get(key) or self._stored.get(key, b"")

    def _append(self, entries: Mapping[str, bytes]) -> None:
        if entries and self._writer:
            self._writer.append(entries)
        self._changes.update(entries)
