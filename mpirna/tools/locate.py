"""Finding the user's programs."""

import os
import shutil
import sysconfig
from pathlib import Path

from mpirna.errors import MpirnaError


def chosen_path(program: str, flag_value: str | None, name: str = "") -> Path | None:
    """What the flag --NAME or MPIRNA_NAME names, or else what is on PATH or was installed beside mpirna."""
    flag, variable = _ways_to_name(name or program)
    wish = flag_value or os.environ.get(variable)
    found = shutil.which(wish or program) or shutil.which(wish or program, path=sysconfig.get_path("scripts"))
    if wish and not found and not Path(wish).exists():
        raise MpirnaError(
            f"{flag if flag_value else variable} names {wish}, which does not exist. Give the path of {program}."
        )
    path = found or wish
    return Path(path).absolute() if path else None


def find_program(program: str, flag_value: str | None, how_to_get: str, name: str = "") -> Path:
    if path := chosen_path(program, flag_value, name):
        return path
    raise MpirnaError(
        f"{program} is not on PATH. {how_to_get}, or name it with {' or '.join(_ways_to_name(name or program))}."
    )


def _ways_to_name(name: str) -> tuple[str, str]:
    return f"--{name.lower()}", f"MPIRNA_{name.upper().replace('-', '_')}"
