"""Where markers are kept: in a file each, or for thousands of cells in one journal."""

from pathlib import Path

from mpirna.formats.files import atomic
from mpirna.formats.state.journal import Journal, JournalWriter
from mpirna.formats.state.markers import Marker


class MarkerStore:
    """In memory, and empty at first: what a dry run with --force sees."""

    def __init__(self) -> None:
        self._markers: dict[str, Marker] = {}

    def read(self, key: str) -> Marker | None:
        """None if it is missing or damaged."""
        return self._markers.get(key)

    def write(self, key: str, marker: Marker) -> None:
        self._markers[key] = marker

    def remove(self, key: str) -> None:
        self._markers.pop(key, None)


class MarkerFiles(MarkerStore):
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, key: str) -> Marker | None:
        return Marker.read(self._folder / f"{key}.json")

    def write(self, key: str, marker: Marker) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        with atomic(self._folder / f"{key}.json") as partial:
            partial.write_bytes(marker.text())

    def remove(self, key: str) -> None:
        (self._folder / f"{key}.json").unlink(missing_ok=True)


class MarkerJournal(MarkerStore):
    """For one rank, which reads the journal once. A marker stays on disk until another takes its key."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._writer = folder, JournalWriter(folder)
        self._markers = {key: Marker.parse(text, folder) for key, text in Journal(folder).items()}

    def write(self, key: str, marker: Marker) -> None:
        self._writer.append({key: marker.text()})
        super().write(key, marker)

    def compact(self) -> None:
        Journal(self._folder).compact()
