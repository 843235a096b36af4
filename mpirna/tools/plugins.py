"""What every aligner and counter has in common, and how they are found: through entry points."""

import argparse
import re
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, ClassVar, NoReturn

from mpirna.errors import MpirnaError, UsageError
from mpirna.tools.launcher import Launcher, Word
from mpirna.tools.locate import find_program

# These are the usual reasons for refusing an option.
OWNED = "mpirna sets it itself or cannot use its output"
CHUNK_DEPENDENT = "with it the result would depend on chunking"

_MIN_ABBREVIATION_LENGTH = 4
"""The length of the shortest word that is taken for a long option, with its two dashes."""


@dataclass(frozen=True)
class Setup:
    """What a tool is given to run with."""

    name: str
    """The name of the entry point, which also names the flags --NAME and --NAME-args."""
    launcher: Launcher
    scratch: Path
    """A scratch folder that the ranks of a node share."""
    log: Path
    program: str | None = None
    arguments: Sequence[str] = ()
    threads: int = 1
    cores: Collection[int] = ()
    """The cores that the tool may use. If there are none, it uses its rank's."""


class Tool:
    """An outside program with the user's arguments for it. Each rank has an instance.

    Commands run in scratch on relative paths, which hold none of the user's text.
    """

    program: ClassVar[str]
    how_to_get: ClassVar[str] = "Install it"
    version_flag: ClassVar[str] = "--version"
    refused: ClassVar[Mapping[str, str]] = {}
    """The options that users may not pass. A key lists options with spaces between, and its value is the reason."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.arguments = list(setup.arguments)
        for options, reason in self.refused.items():
            for option in options.split():
                if any(_stands_for(word, option) for word in self.arguments):
                    self.refuse(option, reason)
        self.path = find_program(self.program, setup.program, self.how_to_get, setup.name)

    @cached_property
    def version(self) -> str:
        """The version that the program prints, or "unknown"."""
        # Some programs print their version and then exit with an error.
        answer = self.setup.launcher.ask(self.program, ["sh", "-c", '"$0" "$1" || true', self.path, self.version_flag])
        found = re.search(r"(?:^|\s)v?(\d+\.\d+\S*)", answer)
        return found[1] if found else "unknown"

    def refuse(self, option: str, reason: str) -> NoReturn:
        """Raise a UsageError that tells the user to leave this option out."""
        raise UsageError(f"--{self.setup.name}-args: {option} is refused, because {reason}. Leave it out.")

    def take_values(self, *option_names: str) -> list[str]:
        """Remove an option from the user's arguments, and return the values that it was given."""
        parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
        parser.add_argument(*option_names, dest="values", action="append", default=[])
        try:
            found, self.arguments = parser.parse_known_args(self.arguments)
        except argparse.ArgumentError as error:
            raise UsageError(f"--{self.setup.name}-args: {error}.") from error
        return list(found.values)

    def work_folder(self, **links: Path) -> Path:
        """Make a folder in scratch, with a symbolic link for each keyword, and return it."""
        folder = Path(tempfile.mkdtemp(prefix=f"{self.setup.name}-", dir=self.setup.scratch))
        for name, target in links.items():
            (folder / name).symlink_to(target.absolute())
        return folder

    def run(self, command: Sequence[Word], folder: Path, cores: Collection[int] = ()) -> str:
        """Run a command in `folder`, and return what it printed. If it fails twice, so does the job."""
        launcher = self.setup.launcher
        name = Path(str(command[0])).name
        return launcher.with_retry(lambda: launcher.run(name, command, self.setup.log, cwd=folder, cores=cores))


def _stands_for(word: str, option: str) -> bool:
    """Tell whether getopt could read the word as this option. A long one may be cut short, and a value attached."""
    if option.startswith("--"):
        return len(word) >= _MIN_ABBREVIATION_LENGTH and option.startswith(word.partition("=")[0])
    return word.startswith(option)


@cache
def installed(kind: str) -> dict[str, EntryPoint]:
    """Return the entry points of the installed plug-ins by name. `kind` is "aligner" or "counter"."""
    return {point.name: point for point in entry_points(group=f"mpirna.{kind}s")}


def load_plugin(kind: str, name: str) -> Any:
    """Import the aligner or counter of that name, and return its class."""
    if name not in installed(kind):
        raise UsageError(f"--{kind} {name}: no such {kind} is installed. Choose from {', '.join(installed(kind))}.")
    try:
        return installed(kind)[name].load()
    except (ImportError, AttributeError) as error:
        raise MpirnaError(f"--{kind} {name}: its package does not load ({error}). Install it again.") from error
