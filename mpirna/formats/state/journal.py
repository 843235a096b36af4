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

_HEAD = struct.Struct("<HQI")  # the lengths of the name and the value, and the CRC-32 of both
_WHOLE = "0.journal"


class JournalWriter:
    """Each process of each run has a file of its own, since appending is not safe on shared file systems."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / f"{time.time_ns()}-{uuid.uuid4().hex[:12]}.journal"

    def append(self, entries: Mapping[str, bytes]) -> None:
        refreshed(self._path).parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab") as file:
            file.writelines(_framed(name, value) for name, value in entries.items())


class Journal(Mapping[str, bytes]):
    """All entries in a folder. Values are read when they are asked for."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._files = folder, sorted(refreshed(folder).glob("[!.]*.journal"))
        self._places: dict[str, tuple[Path, int, int]] = {}
        self.is_whole = True
        for path in self._files:
            end = 0
            for name, at, size in _entries_of(path):
                self._places[name], end = (path, at, size), at + size
            self.is_whole &= end == path.stat().st_size

    def __getitem__(self, name: str) -> bytes:
        path, at, size = self._places[name]
        with path.open("rb") as file:
            file.seek(at)
            return zstd.decompress_checked(file.read(size), path)

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def stored_bytes(self, name: str) -> int:
        return self._places[name][2]

    def compact(self) -> Path:
        """Leave one file, and return it. This object is of no use afterwards."""
        whole = self._folder / _WHOLE
        if (others := [path for path in self._files if path != whole]) or not self.is_whole:
            with atomic(whole) as partial, partial.open("wb") as file:
                file.writelines(_framed(name, value) for name, value in self.items())
            for path in others:
                path.unlink()
        return whole


def _framed(name: str, value: bytes) -> bytes:
    body = name.encode() + zstd.compress(value)
    return _HEAD.pack(len(name.encode()), len(body) - len(name.encode()), zlib.crc32(body)) + body


def _entries_of(path: Path) -> Iterator[tuple[str, int, int]]:
    """Each name, with the place and size of its value."""
    end = path.stat().st_size
    with path.open("rb") as file:
        while len(head := file.read(_HEAD.size)) == _HEAD.size:
            name_size, size, checksum = _HEAD.unpack(head)
            fits = 0 < size <= end - file.tell() - name_size
            if not fits or zlib.crc32(body := file.read(name_size + size)) != checksum:
                return
            yield body[:name_size].decode(), file.tell() - size, size


def entry_name(kind: str, sites: range) -> str:
    """Return the name of the entry with one kind of result for a stretch of the genome."""
    return f"{kind} {sites.start} {sites.stop}"
