"""Append-only files of named entries. A file is read up to its first entry that is cut short or damaged.

An entry is a head, its name in UTF-8, and its zstd-compressed value. A later entry replaces one of the same name.
"""

import struct
import time
import uuid
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from mpirna.formats import zstd
from mpirna.formats.files import atomic, refreshed

_HEAD = struct.Struct("<HQI")
"""An entry's head: the lengths of its name and its value, and the CRC-32 of both."""
_COMPACTED_FILE = "0.journal"


class JournalWriter:
    """A writer of entries to a journal's folder.

    Each process of each run has a separate file, since appending to one is not safe on shared file systems.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / f"{time.time_ns()}-{uuid.uuid4().hex[:12]}.journal"

    def append(self, entries: Mapping[str, bytes]) -> None:
        refreshed(self._path).parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab") as file:
            file.writelines(_framed(name, value) for name, value in entries.items())


class Journal(Mapping[str, bytes]):
    """All entries in a folder. Values are read when they are asked for."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files = sorted(refreshed(folder).glob("[!.]*.journal"))
        self._locations: dict[str, tuple[Path, int, int]] = {}
        """The file, offset and size of each entry's value."""
        self.is_whole = True
        """Whether every file could be read to its end."""
        for path in self._files:
            end = 0
            for name, offset, size in _entries_of(path):
                self._locations[name] = (path, offset, size)
                end = offset + size
            if end != path.stat().st_size:
                self.is_whole = False

    def __getitem__(self, name: str) -> bytes:
        path, offset, size = self._locations[name]
        with path.open("rb") as file:
            file.seek(offset)
            return zstd.decompress_checked(file.read(size), path)

    def __contains__(self, name: object) -> bool:
        return name in self._locations

    def __iter__(self) -> Iterator[str]:
        return iter(self._locations)

    def __len__(self) -> int:
        return len(self._locations)

    def stored_bytes(self, name: str) -> int:
        """Return the compressed size of an entry's value."""
        _, _, size = self._locations[name]
        return size

    def compact(self) -> Path:
        """Merge the folder's files into one, and return its path. This object is of no use afterwards."""
        compacted = self._folder / _COMPACTED_FILE
        others = [path for path in self._files if path != compacted]
        if others or not self.is_whole:
            with atomic(compacted) as partial, partial.open("wb") as file:
                file.writelines(_framed(name, value) for name, value in self.items())
            for path in others:
                path.unlink()
        return compacted


def _framed(name: str, value: bytes) -> bytes:
    """Return an entry as it is stored."""
    encoded_name = name.encode()
    body = encoded_name + zstd.compress(value)
    value_size = len(body) - len(encoded_name)
    return _HEAD.pack(len(encoded_name), value_size, zlib.crc32(body)) + body


def _entries_of(path: Path) -> Iterator[tuple[str, int, int]]:
    """Yield each entry's name with the offset and size of its value, up to the first damaged entry."""
    end = path.stat().st_size
    with path.open("rb") as file:
        while len(head := file.read(_HEAD.size)) == _HEAD.size:
            name_size, size, checksum = _HEAD.unpack(head)
            fits = 0 < size <= end - file.tell() - name_size
            if not fits:
                return
            body = file.read(name_size + size)
            if zlib.crc32(body) != checksum:
                return
            yield body[:name_size].decode(), file.tell() - size, size


def entry_name(kind: str, sites: range) -> str:
    """Return the name of the entry with one kind of result for a stretch of the genome."""
    return f"{kind} {sites.start} {sites.stop}"
