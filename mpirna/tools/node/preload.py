"""Making stock STAR attach the shared index at the start of a huge page."""

import os
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path


def preload_in(folder: Path) -> dict[str, str]:
    """Return the variables that make a program in this folder load aligned_shmat.c. A static program ignores them."""
    library = Path(__file__).with_name(f"aligned_shmat{EXTENSION_SUFFIXES[0]}")
    # The library is named through a link, since the loader cannot take a path with a space or a colon.
    (folder / "aligned.so").symlink_to(library)
    return {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} ./aligned.so".strip()}
