"""A file of settings in TOML: the one that --params names, and the one that every run writes."""

import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from mpirna import __version__
from mpirna.errors import Problems, UsageError
from mpirna.formats.files import open_input
from mpirna.formats.remote.locations import is_irregular_file
from mpirna.formats.remote.secrets import safe_address, without_secrets
from mpirna.options.common import ReadOptions
from mpirna.options.groups import in_groups
from mpirna.options.values import Option, PlainValue, as_words, known_name, options_of, plain_value, takes_paths

FORMAT_VERSION = 1
_VERSION_KEY = "format_version"
_COMMANDS = ("call", "count")
_LARGEST_BYTES = 1 << 20
_ONLY_AS_FLAGS = ("params", "unset")
_FOR_ONE_START = ("force", "dry_run")
"""These say how one start treats the folder. A run's own file leaves them out, so that it can resume the run."""
_INPUTS = ("reads", "bam", "samples", "sample")
_ALSO_OVERRIDES = {
    "reads": _INPUTS,
    "bam": _INPUTS,
    "samples": _INPUTS,
    "introns": ("no_introns",),
    "no_introns": ("introns",),
}
"""For some flags, the file's other settings that give way to them."""


def words_in(
    path: Path, options_class: type[ReadOptions], command: str, given: Collection[str], unset: Collection[str]
) -> list[str]:
    """Return a file's settings as words of a command line, which has `given` some options and `unset` others."""
    options = options_of(options_class)
    problems = Problems()
    values: dict[str, object] = {}
    for table in _tables_for(command, path):
        of_table: dict[str, object] = {}
        for key, value in table.items():
            with problems.noting(f"{path}: "):
                name = known_name(key, options)
                if name in _ONLY_AS_FLAGS:
                    raise UsageError(f"{name} cannot stand in a file of settings. Give it as a flag.")
                if name in of_table:
                    raise UsageError(f"{name} is set twice. Remove one of them.")
                of_table[name] = value
        values = _without(values, _giving_way_to(of_table)) | of_table

    words: list[str] = []
    for name, value in _without(values, {*_giving_way_to(given), *unset}).items():
        with problems.noting(f"{path}: "):
            words += as_words(options[name], value, path.parent)
    problems.raise_any()
    return words


def _giving_way_to(names: Collection[str]) -> set[str]:
    """Return the settings that these options replace, as flags or under a heading."""
    return {*names, *(other for name in names for other in _ALSO_OVERRIDES.get(name, ()))}


def _without(values: Mapping[str, object], names: Collection[str]) -> dict[str, object]:
    return {name: value for name, value in values.items() if name not in names}


def _tables_for(command: str, path: Path) -> list[dict[str, Any]]:
    """Return the file's settings for both commands, and then those under the heading of this one."""
    shared = _read(path)
    version = shared.pop(_VERSION_KEY, FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise UsageError(f"{path}: its {_VERSION_KEY} is {version!r}, and this mpirna reads {FORMAT_VERSION}. Upgrade.")
    tables = [shared]
    for heading in [key for key, value in shared.items() if isinstance(value, dict)]:
        if heading.lower() not in _COMMANDS:
            raise UsageError(f"{path}: the only headings are [call] and [count]. Remove [{heading}].")
        table = shared.pop(heading)
        if heading.lower() == command:
            tables.append(table)
    return tables


def _read(path: Path) -> dict[str, Any]:
    if is_irregular_file(path):
        raise UsageError(f"{path}: --params takes a file that every rank can read, and not a folder or a pipe.")
    with open_input(path) as stream:
        content = stream.read(_LARGEST_BYTES + 1)
    if len(content) > _LARGEST_BYTES:
        raise UsageError(f"{path}: it has over 1 MiB. Is it a file of settings?")
    try:
        return tomllib.loads(content.decode())
    except UnicodeDecodeError as error:
        raise UsageError(f"{path}: not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f'{path}: not TOML: {error}. Write lines such as genome = "genome.fa" and trim = true, '
            "and start a comment with #."
        ) from error


def params_text(options: ReadOptions, command: str) -> str:
    """Return the file that repeats a run. It has the options as they were given, and not what they imply."""
    lines = [
        f"# The settings of a run of mpirna {__version__}. To repeat it in another folder:",
        f"#   mpirun -np N mpirna {command} --params params.toml --out NEW",
        f"{_VERSION_KEY} = {FORMAT_VERSION}",
    ]
    for title, group in in_groups(type(options)).items():
        lines += ["", f"# {title}"]
        for option in group:
            if option.name not in (*_ONLY_AS_FLAGS, *_FOR_ONE_START):
                lines += _lines_of(option, options)
    return "\n".join([*lines, ""])


def _lines_of(option: Option, options: ReadOptions) -> list[str]:
    value = plain_value(option, options.as_given[option.name])
    if value is None:
        return [f"# {option.name} is not set"]
    safe_value = _without_secrets(option, value)
    line = tomli_w.dumps({option.name: safe_value}).rstrip("\n")
    if safe_value != value:
        return ["# A password or a query was left out here. Put it back, or give the option as a flag.", line]
    return [line]


def _without_secrets(option: Option, value: PlainValue) -> PlainValue:
    def safe(text: str) -> str:
        # A path is one whole address, even if it holds a space.
        return safe_address(text) if takes_paths(option) and "://" in text else without_secrets(text)

    if isinstance(value, list):
        return list(map(safe, value))
    return safe(value) if isinstance(value, str) else value
