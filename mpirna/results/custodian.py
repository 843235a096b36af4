"""The one place where a result takes its name, gives way to another, or moves to OUT/previous.

1. A result that must go is set aside in a hidden folder. Files of others, and the run's inputs, are left alone.
2. A new result is entered in the ledger, and then takes its name.
3. What was set aside under that name is removed only if the new result is its successor: the old one is as mpirna
   wrote it, and all the files that it was made from went into the new one too. Or the two have the same bytes.
4. When the run ends, however it does, all that is still set aside becomes a new folder in OUT/previous. If the job was
   killed outright, the next run begins with that.
"""

import filecmp
import os
import shutil
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import count
from pathlib import Path

from mpirna.formats.files import checksum_of, refreshed
from mpirna.formats.state.ledger import FileRecord, Ledger
from mpirna.results.names import PREVIOUS

LEDGER = "ledger"
SET_ASIDE = "set-aside"


class Custodian:
    """It publishes results and sets old ones aside, on each team's first rank. Names are paths in the output folder."""

    def __init__(self, out: Path, is_dry_run: bool = False) -> None:
        self._out = out
        self._state = out / ".mpirna"
        self._aside = self._state / SET_ASIDE
        self._is_dry_run = is_dry_run
        self.inputs = frozenset[str]()
        """The names of the run's inputs that lie in the folder."""
        self.succeeded: dict[str, FileRecord] = {}
        """The old results that this rank has removed."""

    @cached_property
    def ledger(self) -> Ledger:
        """The record of the files that mpirna has written in this folder."""
        return Ledger(self._state / LEDGER, is_stored=not self._is_dry_run)

    def look_again(self) -> None:
        """Read the ledger anew, once other teams have written to it."""
        vars(self).pop("ledger", None)

    def is_ours(self, name: str) -> bool:
        """Tell whether a result of mpirna's has this name, even if it has been edited or damaged since."""
        written = self.ledger.get(name)
        file = self._out / name
        if not (written and file.is_file()):
            return False
        # A user may have brought it back from OUT/previous.
        return not self.ledger.was_moved(name, written) or written.describes(file)

    def would_be_kept(self, name: str, sources: Collection[str]) -> bool:
        """Tell whether a new result from these sources would send the present one to OUT/previous."""
        return not _gives_way(self.ledger.get(name), self._out / name, sources)

    def set_aside(self, names: Iterable[str]) -> None:
        """Move these results to the hidden folder. Files of others, and the run's inputs, are left alone."""
        moved = {}
        for name in names:
            written = self.ledger.get(name)
            if not written or name in self.inputs:
                continue
            if self.is_ours(name):
                self._move_aside(name)
            if not self.ledger.was_moved(name, written):
                moved[name] = written
        self.ledger.note_moves(moved)

    def publish(
        self, staged: Mapping[str, Path], sources: Collection[str], checksums: Mapping[str, int] = {}
    ) -> dict[str, int]:
        """Give these files their names, and return their checksums. Those in `checksums` need not be read."""
        old = {name: self.ledger.get(name) for name in staged}
        for name in reversed(list(staged)):
            # A file of the user's can be here only if it came during the run.
            self._move_aside(name)
        new_checksums = {name: checksums.get(name) or checksum_of(file) for name, file in staged.items()}
        sorted_sources = sorted(sources)
        self.ledger.add(
            {name: FileRecord.of(file, new_checksums[name], sorted_sources) for name, file in staged.items()}
        )
        for name, file in staged.items():
            (self._out / name).parent.mkdir(parents=True, exist_ok=True)
            file.replace(self._out / name)
        self._remove_succeeded(old, sources)
        return new_checksums

    def move_to_previous(self) -> tuple[Path, list[str]] | None:
        """Move all that is set aside into a folder in OUT/previous. Return it and the names in it, or None if none."""
        files = (path for path in refreshed(self._aside).rglob("*") if path.is_symlink() or not path.is_dir())
        names = sorted(str(path.relative_to(self._aside)) for path in files)
        if not names:
            return None
        folder = unused_folder_in(self._out / PREVIOUS)
        folder.parent.mkdir(exist_ok=True)
        shutil.move(self._aside, folder)
        return folder, names

    def _move_aside(self, name: str) -> None:
        file = self._out / name
        aside = self._aside / name
        if not os.path.lexists(file):
            return
        if os.path.lexists(refreshed(aside)):
            # The earlier run's is aside already, so this one is from an attempt of this run.
            if self.is_ours(name):
                file.unlink(missing_ok=True)
                return
            aside = _with_unused_number(aside)
        aside.parent.mkdir(parents=True, exist_ok=True)
        # Another team may have been quicker.
        with suppress(FileNotFoundError):
            file.rename(aside)
        _remove_empty_folders(file, self._out)

    def _remove_succeeded(self, old: Mapping[str, FileRecord | None], sources: Collection[str]) -> None:
        """Remove the old files that were set aside, if the results just published are their successors.

        Files that were published together, such as a VCF and its index, go or stay together.
        """
        names = [name for name in old if (self._aside / name).is_file()]
        if all(_gives_way(old[name], self._aside / name, sources) or self._has_same_bytes(name) for name in names):
            for name in names:
                self.succeeded[name] = FileRecord.of(self._aside / name)
                (self._aside / name).unlink()
                _remove_empty_folders(self._aside / name, self._aside)

    def _has_same_bytes(self, name: str) -> bool:
        return filecmp.cmp(self._aside / name, self._out / name, shallow=False)


def unused_folder_in(previous: Path) -> Path:
    """Return a path in `previous` that does not exist yet, named after the present time."""
    now = time.strftime("%Y-%m-%d_%H%M%S")
    folders = (previous / (f"{now}_{number}" if number > 1 else now) for number in count(1))
    return next(folder for folder in folders if not folder.exists())


def _with_unused_number(path: Path) -> Path:
    """Return the first of PATH.2, PATH.3 and so on that does not exist."""
    candidates = (Path(f"{path}.{number}") for number in count(2))
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


def _gives_way(old: FileRecord | None, file: Path, sources: Collection[str]) -> bool:
    """Tell whether the old file is as mpirna wrote it, and was made from nothing but these sources."""
    if not old or old.sources is None:
        return False
    return set(old.sources) <= set(sources) and old.describes(file)


def _remove_empty_folders(gone: Path, top: Path) -> None:
    """Remove the folders that held only this file. Those that teams share stay."""
    shared = (top, top / "samples", top / "logs")
    with suppress(OSError):
        for folder in gone.parents:
            if folder in shared:
                return
            folder.rmdir()
