"""Options and files, in the form in which a later run can tell whether they have changed."""

import os
from pathlib import Path
from typing import cast

from mpirna.formats.files import identity_of
from mpirna.formats.locations import is_remote
from mpirna.formats.markers import Settings
from mpirna.tools.aligner import index_files
from mpirna.workflows.flags import spelled


def flag_settings(options: object, names: str) -> Settings:
    """`names` are fields, apart by spaces."""
    return {spelled(name): _described(getattr(options, name, None)) for name in names.split()}


def index_settings(given: Path | None, used: Path | None) -> Settings:
    """An index is known by its largest file. One from S3 is used as a copy."""
    files = list(given.iterdir()) if given and is_remote(given) else index_files(used) if used else []
    return {"the index": _described(max(files, key=lambda file: file.stat().st_size, default=None))}


def _described(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_described(item) for item in value] or None
    if isinstance(value, str) and os.path.isabs(value) and os.path.isfile(value):
        return identity_of(Path(value))
    return identity_of(cast(Path, value)) if hasattr(value, "stat") else value
