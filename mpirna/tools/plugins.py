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

OWNED = "mpirna sets it itself or cannot use its output"
CHUNK_DEPENDENT = "with it the result would depend on chunking"


@dataclass(frozen=True)
class Setup:
    name: str
    """The entry point's, which also names the flags --NAME and --NAME-args."""
    launcher: Launcher
    scratch: Path
    """Shared by the ranks of a node."""
    log: Path
    program: str | None = None
    arguments: Sequence[str] = ()
    threads: int = 1
    cores: Collection[int] = ()
    """If it may use other cores than its rank's."""


class Tool:
    """Each rank has its own instance. Commands run in scratch on relative paths, which hold no user's text."""

    program: ClassVar[str]
    how_to_get: ClassVar[str] = "Install it"
    version_flag: ClassVar[str] = "--version"
    refused: ClassVar[Mapping[str, str]] = {}
    """Options, apart by spaces, that users may not pass, with the reason."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.arguments = setup, list(setup.arguments)
        for options, reason in self.refused.items():
            for option in options.split():
                if any(_stands_for(word, option) for word in self.arguments):
                    self.refuse(option, reason)
        self.path = find_program(self.program, setup.program, self.how_to_get, setup.name)

    @cached_property
    def version(self) -> str:
        # Some programs print their version and then exit with an error.
        answer = self.setup.launcher.ask(self.program, ["sh", "-c", '"$0" "$1" || true', self.path, self.version_flag])
        found = re.search(r"(?:^|\s)v?(\d+\.\d+\S*)", answer)
        return found[1] if found else "unknown"

    def refuse(self, option: str, reason: str) -> NoReturn:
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
        folder = Path(tempfile.mkdtemp(prefix=f"{self.setup.name}-", dir=self.setup.scratch))
        for name, target in links.items():
            (folder / name).symlink_to(target.absolute())
        return folder

    def run(self, command: Sequence[Word], folder: Path, cores: Collection[int] = ()) -> str:
        """Run a command in `folder`, and return what it printed. If it fails twice, so does the job."""
        launcher, name = self.setup.launcher, Path(str(command[0])).name
        return launcher.with_retry(lambda: launcher.run(name, command, self.setup.log, cwd=folder, cores=cores))


def _stands_for(word: str, option: str) -> bool:
    """As getopt reads it: a long option may be cut short, and a value may be attached."""
    if option.startswith("--"):
        return len(word) > 3 and option.startswith(word.partition("=")[0])
    return word.startswith(option)


@cache
def installed(kind: str) -> dict[str, EntryPoint]:
    """`kind` is aligner or counter."""
    return {point.name: point for point in entry_points(group=f"mpirna.{kind}s")}


def load_plugin(kind: str, name: str) -> Any:
    if name not in installed(kind):
        raise UsageError(f"--{kind} {name}: no such {kind} is installed. Choose from {', '.join(installed(kind))}.")
    try:
        return installed(kind)[name].load()
    except (ImportError, AttributeError) as error:
        raise MpirnaError(f"--{kind} {name}: its package does not load ({error}). Install it again.") from error
