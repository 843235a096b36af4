"""Where markers are kept: in a file each, or for thousands of cells in one journal."""

from pathlib import Path

from mpirna.formats.files import atomic
from mpirna.formats.state.journal import Journal, JournalWriter
from mpirna.formats.state.markers import FORMAT_VERSION, Marker


class MarkerStore:
    """A store of markers by key. This base class is in memory and starts empty, as a dry run with --force needs."""

    keeps_payloads = True
    """Whether a marker's payload is safe here. If not, it goes into a file that the marker names."""

    def __init__(self) -> None:
        self._markers: dict[str, Marker] = {}

    def read(self, key: str) -> Marker | None:
        """Return the marker, or None if it is missing or damaged."""
        return self._markers.get(key)

    def write(self, key: str, marker: Marker) -> None:
        self._markers[key] = marker

    def remove(self, key: str) -> None:
        self._markers.pop(key, None)


class MarkerFiles(MarkerStore):
    """A store that keeps each marker in a JSON file."""

    keeps_payloads = False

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
    """A store that keeps all markers in one journal.

    It is for one rank, which reads the journal once. An empty entry says that a marker was removed.
    """

    def __init__(self, folder: Path, is_dry_run: bool = False) -> None:
        self._folder = folder
        self._writer = None if is_dry_run else JournalWriter(folder)
        self._markers = {key: Marker.parse(text, folder) for key, text in Journal(folder).items() if text}

    def of_sample(self, sample_key: str) -> "SampleMarkers":
        return SampleMarkers(self, sample_key)

    def write(self, key: str, marker: Marker, is_stored: bool = True) -> None:
        """Set a marker. If `is_stored` is false, it stays in memory only."""
        if self._writer and is_stored:
            self._writer.append({key: marker.text(FORMAT_VERSION)})
        super().write(key, marker)

    def remove(self, key: str) -> None:
        if self._writer and key in self._markers:
            self._writer.append({key: b""})
        super().remove(key)

    def compact(self) -> None:
        Journal(self._folder).compact()


class SampleMarkers(MarkerStore):
    """One sample's part of a journal."""

    def __init__(self, journal: MarkerJournal, sample_key: str) -> None:
        self._journal = journal
        self._prefix = f"{sample_key}/"

    def read(self, key: str) -> Marker | None:
        return self._journal.read(self._prefix + key)

    def write(self, key: str, marker: Marker, is_stored: bool = True) -> None:
        self._journal.write(self._prefix + key, marker, is_stored)

    def remove(self, key: str) -> None:
        self._journal.remove(self._prefix + key)
