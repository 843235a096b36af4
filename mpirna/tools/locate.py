"""Finding the user's programs."""

import os
import shutil
import sysconfig
from pathlib import Path

from mpirna.errors import MpirnaError


def chosen_path(program: str, flag_value: str | None, name: str = "") -> Path | None:
    """Return the absolute path of a program, or None if it is not found.

    It is what the flag --NAME or the variable MPIRNA_NAME names, or else what is on PATH or installed beside mpirna.
    """
    flag, variable = _flag_and_variable(name or program)
    requested = flag_value or os.environ.get(variable)
    command = requested or program
    found = shutil.which(command) or shutil.which(command, path=sysconfig.get_path("scripts"))
    if requested and not found and not Path(requested).exists():
        source = flag if flag_value else variable
        raise MpirnaError(f"{source} names {requested}, which does not exist. Give the path of {program}.")
    path = found or requested
    return Path(path).absolute() if path else None


def find_program(program: str, flag_value: str | None, how_to_get: str, name: str = "") -> Path:
    """Return the path that `chosen_path` finds, or raise MpirnaError with advice on how to get the program."""
    path = chosen_path(program, flag_value, name)
    if path:
        return path
    flag, variable = _flag_and_variable(name or program)
    raise MpirnaError(f"{program} is not on PATH. {how_to_get}, or name it with {flag} or {variable}.")


def _flag_and_variable(name: str) -> tuple[str, str]:
    """Return the flag and the environment variable with which a user names this program."""
    return f"--{name.lower()}", f"MPIRNA_{name.upper().replace('-', '_')}"
