"""Options and files, in the form in which a later run can tell whether they have changed."""

import os
from pathlib import Path

from mpirna.formats.files import identity_of
from mpirna.formats.markers import Settings
from mpirna.workflows.flags import spelled


def flag_settings(options: object, names: str) -> Settings:
    """`names` are fields, apart by spaces."""
    return {spelled(name): _described(getattr(options, name, None)) for name in names.split()}


def file_settings(name: str, path: Path | None) -> Settings:
    return {name: _described(path)}


def _described(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_described(item) for item in value] or None
    if isinstance(value, str) and os.path.isabs(value) and os.path.isfile(value):
        return identity_of(Path(value))
    return identity_of(value) if isinstance(value, Path) else value
