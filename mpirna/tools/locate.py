"""Finding the user's programs."""

import os
import shutil
from pathlib import Path

from mpirna.errors import MpirnaError


def chosen_path(program: str, flag_value: str | None) -> Path | None:
    """What the flag or MPIRNA_<PROGRAM> names, or else what is on PATH."""
    variable = f"MPIRNA_{program.upper()}"
    wish = flag_value or os.environ.get(variable)
    found = shutil.which(wish or program)
    if wish and not found and not Path(wish).exists():
        source = f"--{program.lower()}" if flag_value else variable
        raise MpirnaError(f"{source} names {wish}, which does not exist. Give the path of {program}.")
    path = found or wish
    return Path(path).absolute() if path else None


def find_program(program: str, flag_value: str | None, how_to_get: str) -> Path:
    if path := chosen_path(program, flag_value):
        return path
    raise MpirnaError(
        f"{program} is not on PATH. {how_to_get}, or name it with --{program.lower()} or MPIRNA_{program.upper()}."
    )
