"""What a stage has finished of a sample, and with which settings.

A finished stage has a marker. It is written after the stage's files have their names, and removed before any of them.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from mpirna.errors import LostWorkError
from mpirna.formats.files import atomic, refreshed
from mpirna.formats.state.marker_stores import MarkerStore
from mpirna.formats.state.markers import Marker, Settings, digest_of


@dataclass
class Place:
    """Where the files of one sample go, or those of the cohort."""

    name: str
    out: Path
    markers: MarkerStore
    state: Path
    """The folder for files that only a rerun needs."""
    results: Path
    """What its results' paths start with."""
    staging: Path
    """The same, for results that are not yet whole."""
    on_first_rank: Callable[[Callable[[], None]], None]
    clear_merged_outputs: Callable[[], None]
    outdated: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The markers that go before the first new result comes, each with the suffixes of its results."""
    inputs: Collection[Path] = ()
    """An earlier result may be this run's input, and then stays until a new one replaces it."""
    checksums: dict[str, int] = field(default_factory=dict)
    """By suffix, of the staged results that were written in parts. They need not be read again."""

    def result(self, suffix: str) -> Path:
        """A suffix with a / names a file in a folder beside the other results."""
        return self.results.parent / suffix if "/" in suffix else Path(f"{self.results}.{suffix}")

    def staged(self, suffix: str) -> Path:
        return Path(f"{self.staging}.{suffix.replace('/', '.')}")

    def look_again(self) -> None:
        """Once another node may have written here."""
        refreshed(self.state / "any")
        refreshed(self.results)

    def is_input(self, suffix: str) -> bool:
        return self.result(suffix).resolve() in self.inputs

    def remove_outdated(self) -> None:
        """For the first rank."""
        self.clear_merged_outputs()
        while self.outdated:
            marker, suffixes = self.outdated.popitem()
            self.markers.remove(marker)
            for suffix in reversed(suffixes):
                if not self.is_input(suffix):
                    self.result(suffix).unlink(missing_ok=True)
                if "/" in suffix:
                    with suppress(OSError):  # It goes with its last file.
                        self.result(suffix).parent.rmdir()


@dataclass(frozen=True)
class Checkpoint:
    stage: str
    """As users know it."""
    key: str
    """The marker's name."""
    settings: Settings
    place: Place
    has_results: bool = False

    @property
    def journal(self) -> Path:
        """The folder for the stage's finished parts, which is another for other settings."""
        return self.place.state / f"{self.key}-{digest_of(self.settings)}"

    def marker(self) -> Marker | None:
        """With whatever settings."""
        return self.place.markers.read(self.key)

    def holds(self, reads_all: bool = False) -> bool:
        """Whether the stage is finished with these settings. Files that work will be built on are read in full."""
        marker = self.marker()
        return bool(marker and not marker.changes(self.settings) and marker.is_intact(self.place.out, reads_all))

    def require(self, reads_all: bool = True) -> Marker:
        """The marker of a stage that was found or made whole earlier in this run."""
        if not (self.holds(reads_all) and (marker := self.marker())):
            raise LostWorkError(f"{self.place.name}: what {self.stage} gave has changed during the run")
        return marker

    def read(self, file: Path) -> bytes:
        """One of the finished stage's files, checked."""
        content = file.read_bytes() if file.exists() else b""
        self.require()
        return content

    def save(self, *args: Any, **kwargs: Any) -> None:
        """`save_alone`, called by all ranks."""
        self.place.on_first_rank(partial(self.save_alone, *args, **kwargs))

    def save_alone(
        self,
        facts: Mapping[str, object] | None = None,
        texts: Mapping[str, str] | None = None,
        staged: Sequence[str] = (),
        kept: Mapping[Path, bytes | None] | None = None,
        payload: bytes = b"",
    ) -> None:
        """For the first rank: publish the `texts` and the `staged` files, both by suffix, and write the marker.

        `facts` are for qc.csv and run.json. `kept` are files for a rerun, with their bytes unless they are there.
        """
        place, suffixes, texts = self.place, [*(texts or {}), *staged], texts or {}
        for suffix, text in texts.items():
            place.staged(suffix).write_text(text, encoding="utf-8")
        if missing := [suffix for suffix in staged if not refreshed(place.staged(suffix)).exists()]:
            raise LostWorkError(f"{place.name}: its new {missing[0]} is gone")
        if self.has_results:
            place.remove_outdated()
        place.markers.remove(self.key)
        for file, content in (kept or {}).items():
            if content is not None:
                file.parent.mkdir(parents=True, exist_ok=True)
                with atomic(file) as partial_file:
                    partial_file.write_bytes(content)
        for suffix in suffixes:
            place.result(suffix).parent.mkdir(parents=True, exist_ok=True)
            place.staged(suffix).replace(place.result(suffix))
        files = [*map(place.result, suffixes), *(kept or {})]
        known = {place.result(suffix): place.checksums.pop(suffix) for suffix in staged if suffix in place.checksums}
        place.markers.write(self.key, Marker.of(self.settings, files, place.out, facts, payload, known))
