"""What depends only on the reference's files, kept in folders whose names come from those files' contents."""

import hashlib
import os
import shutil
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mpirna.errors import MpirnaError
from mpirna.formats.files import identity_of, refreshed, unreadable
from mpirna.formats.remote.locations import is_remote, remote_fingerprint
from mpirna.formats.state.markers import Marker, digest_of

FORMAT_VERSION = 1
"""It is part of every name, and must rise with any change in how a file is read or judged."""
FOLDER = "prepared"
SETTLED_SECONDS = 2
"""A file system's clock may not tell a second change from one that was so shortly before."""
_MARKER = "marker.json"


@dataclass(frozen=True)
class Recipe:
    kind: str
    sources: Sequence[Path]
    settings: object
    make: Callable[[Path], list[str]]
    """It fills a folder, and returns warnings."""
    is_read_in_full: bool = True
    """Before each use, against its checksums. Otherwise only if a file's time has changed."""


@dataclass(frozen=True)
class Entry:
    folder: Path
    warnings: list[str]


class Cache:
    def __init__(self, folders: Sequence[Path], own: Path, workshop: Path) -> None:
        """It looks in all `folders`, and writes only in its `own`, by way of a private `workshop` on that disk."""
        self._folders, self._own, self._workshop = [*folders, own], own, workshop
        self._digests: dict[str, str] = {}

    def get(self, recipe: Recipe) -> Entry:
        return self.find(recipe) or self._made(recipe)

    def find(self, recipe: Recipe) -> Entry | None:
        name = self._name_of(recipe)
        return next(filter(None, (intact_entry(folder / name, recipe) for folder in self._folders)), None)

    def digest(self, path: Path) -> str:
        """A file's SHA-256. It is read only if no note tells it for this path, size and times."""
        stamp = _stamp_of(path)
        if stamp not in self._digests:
            notes = (Marker.read(folder / f"digest-{stamp}.json") for folder in self._folders)
            known = next((note.facts["sha256"] for note in notes if note), None)
            self._digests[stamp] = known or self._read_digest(path, stamp)
        return self._digests[stamp]

    def _read_digest(self, path: Path, stamp: str) -> str:
        if not path.is_file():
            return uuid.uuid4().hex  # A pipe can be read only once.
        is_settled = is_remote(path) or abs(time.time() - path.stat().st_ctime) > SETTLED_SECONDS
        try:
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise unreadable(path, error) from error
        if is_settled:
            (note := self._workshop / uuid.uuid4().hex).write_bytes(Marker({}, {}, {"sha256": digest}).text())
            note.replace(self._own / f"digest-{stamp}.json")
        return digest

    def _name_of(self, recipe: Recipe) -> str:
        return f"{recipe.kind}-{digest_of([FORMAT_VERSION, list(map(self.digest, recipe.sources)), recipe.settings])}"

    def _made(self, recipe: Recipe) -> Entry:
        folder, partial = self._own / self._name_of(recipe), self._workshop / uuid.uuid4().hex
        stamps = list(map(_stamp_of, recipe.sources))
        partial.mkdir()
        warnings = [_without_path(warning, recipe.sources) for warning in recipe.make(partial)]
        for source, stamp in zip(recipe.sources, stamps, strict=True):
            if source.is_file() and _stamp_of(source) != stamp:
                raise MpirnaError(f"{source}: it changed while it was read. Run again once it is whole.")
        marker = Marker.of({}, list(partial.iterdir()), partial, {"warnings": warnings})
        (partial / _MARKER).write_bytes(marker.text())
        with suppress(OSError):
            return _entry(partial.rename(folder), marker, recipe)
        # Another job may have been quicker, and be using its entry.
        if theirs := intact_entry(folder, recipe):
            shutil.rmtree(partial)
            return theirs
        with suppress(FileNotFoundError):
            folder.rename(self._workshop / uuid.uuid4().hex)  # It is damaged.
        with suppress(OSError):
            partial = partial.rename(folder)
        return _entry(partial, marker, recipe)


def intact_entry(folder: Path, recipe: Recipe) -> Entry | None:
    marker = Marker.read(folder / _MARKER) if os.access(refreshed(folder / _MARKER), os.R_OK) else None
    if marker and marker.is_intact(folder, recipe.is_read_in_full):
        return _entry(folder, marker, recipe)
    return None


def _entry(folder: Path, marker: Marker, recipe: Recipe) -> Entry:
    warnings = marker.facts["warnings"]
    return Entry(folder, [text if place is None else f"{recipe.sources[place]}{text}" for place, text in warnings])


def _without_path(warning: str, sources: Sequence[Path]) -> tuple[int | None, str]:
    """The same contents may come under another name next time."""
    for place, source in enumerate(sources):
        if warning.startswith(f"{source}:"):
            return place, warning.removeprefix(str(source))
    return None, warning


def _stamp_of(path: Path) -> str:
    try:
        return digest_of([identity_of(path), remote_fingerprint(path) if is_remote(path) else path.stat().st_ctime_ns])
    except OSError as error:
        raise unreadable(path, error) from error
