"""Options and files, in the form in which a later run can tell whether they have changed."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

from mpirna.formats.files import identity_of
from mpirna.formats.remote.locations import is_remote
from mpirna.formats.remote.secrets import without_secrets
from mpirna.formats.state.markers import Settings
from mpirna.options.common import UMI_FLAGS, GenomeOptions, ReadOptions
from mpirna.options.flags import spelled
from mpirna.options.ploidy import Ploidy
from mpirna.tools.aligner import index_files

T = TypeVar("T")

_ONLY_IF_SET = (*UMI_FLAGS, "flag_editing", "min_depth", "min_gq", "annotate", "mito_code", "trim", "fastp_args")
"""So that checkpoints from before these flags existed still hold."""
_UNRECORDED_DEFAULTS = {"pairhmm": "native"}
"""The same, for flags that always have a value."""


class _FieldNames:
    """It stands in for options, and gives each field's name in place of its value."""

    def __getattr__(self, name: str) -> str:
        return name


def flag_settings(options: T, pick: Callable[[T], tuple[object, ...]]) -> Settings:
    """The fields that `pick` returns, each under its flag."""
    names = map(str, pick(cast(T, _FieldNames())))
    values = {name: getattr(options, name) for name in names}
    return {spelled(name): _described(value) for name, value in values.items() if _is_recorded(name, value)}


def _is_recorded(name: str, value: object) -> bool:
    if name in _UNRECORDED_DEFAULTS:
        return value != _UNRECORDED_DEFAULTS[name]
    return name not in _ONLY_IF_SET or bool(value)


def genome_settings(options: GenomeOptions) -> Settings:
    """What every result depends on."""
    return flag_settings(options, lambda options: (options.genome, options.extra_fasta))


def file_settings(options: ReadOptions) -> Settings:
    """Return the reference's files and the lists of sites or barcodes, whichever stages use them."""
    return {"the files": _described([*options.reference_files(), *options.other_files()])}


def argument_settings(options: GenomeOptions, tool: str) -> Settings:
    """For a plug-in, whose flag is not known in advance."""
    return {spelled(f"{tool}_args"): _described(options.arguments_of(tool))}


def index_settings(given: Path | None, used: Path | None) -> Settings:
    """An index is known by its largest file. One from S3 is used as a copy."""
    files = list(given.iterdir()) if given and is_remote(given) else index_files(used) if used else []
    return {"the index": _described(max(files, key=lambda file: file.stat().st_size, default=None))}


def _described(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_described(item) for item in value] or None
    if isinstance(value, str) and os.path.isabs(value) and os.path.isfile(value):
        return identity_of(Path(value))
    if isinstance(value, str):
        return without_secrets(value)
    if isinstance(value, Ploidy):
        return value.recorded()
    return identity_of(cast(Path, value)) if hasattr(value, "stat") else value
