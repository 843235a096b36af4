"""Options as a file of settings or Python gives them, turned into the words of a command line, and back.

So one parser checks them all, wherever they come from.
"""

import os
import shlex
from argparse import ArgumentTypeError
from collections.abc import Collection
from dataclasses import Field, fields
from difflib import get_close_matches
from numbers import Real
from pathlib import Path
from typing import Any

from mpirna.errors import UsageError
from mpirna.formats.remote.locations import location, location_in, with_secrets
from mpirna.genomics.transcripts.abundance import FragmentLength
from mpirna.options.flags import flag_name, positive, size, size_in_words, threshold
from mpirna.options.ploidy import Ploidy
from mpirna.tools.user_words import words

Option = Field[Any]
"""A field of an options class."""
PlainValue = bool | int | float | str | list[str]
_STANDARD_INPUT = "-"
_NUMBER_KINDS = (int, positive, threshold, size, Ploidy.parse)


def options_of(options_class: type[Any]) -> dict[str, Option]:
    return {option.name: option for option in fields(options_class)}


def is_switch(option: Option) -> bool:
    return option.type is bool


def takes_paths(option: Option) -> bool:
    return option.metadata.get("type") in (location, Path)


def takes_program(option: Option) -> bool:
    """Tell whether it names a program, by its path or by a name that is looked for on PATH."""
    return option.metadata.get("metavar") == "PATH"


def takes_arguments(option: Option) -> bool:
    """Tell whether it has a tool's extra arguments."""
    return option.metadata.get("type") is words


def takes_several(option: Option) -> bool:
    return bool(option.metadata.get("nargs"))


def takes_number(option: Option) -> bool:
    return option.metadata.get("type") in _NUMBER_KINDS


def known_name(key: str, names: Collection[str]) -> str:
    """Return the field's name for a key, which may be spelt as a flag is. If it is unknown, name the nearest one."""
    name = key.strip().lstrip("-").lower().replace("-", "_").replace(" ", "_")
    if name in names:
        return name
    nearest = get_close_matches(name, names, n=1, cutoff=0.5)
    advice = f"Did you mean {nearest[0]}?" if nearest else "The command's --help lists the options."
    raise UsageError(f"{key} is not an option of this command. {advice}")


def as_words(option: Option, value: object, folder: Path) -> list[str]:
    """Return the words that give the option this value. Relative paths start from `folder`.

    None and an empty text or list leave the option as it is by default.
    """
    if value is None or (isinstance(value, str) and not value):
        return []
    if is_switch(option):
        if not isinstance(value, bool):
            raise UsageError(f"{option.name} must be true or false, without quotes, and not {value!r}.")
        return [flag_name(option.name)] if value else []

    is_list = isinstance(value, Collection) and not isinstance(value, str | bytes | dict)
    if is_list and not (takes_several(option) or takes_arguments(option)):
        raise UsageError(f"{option.name} takes one value, and not a list.")
    items = list(value) if is_list and isinstance(value, Collection) else [value]
    texts = [_as_text(option, item) for item in items]
    if is_list and takes_arguments(option):
        texts = [shlex.join(texts)]
    return [f"{flag_name(option.name)}={_checked(option, text, folder)}" for text in texts]


def _as_text(option: Option, value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if is_number and (takes_number(option) or takes_arguments(option)):
        return str(value)
    if takes_number(option):
        raise UsageError(f"{option.name} takes a number, and not {value}.")
    # A name such as 1.10 would not stay as it was typed.
    raise UsageError(f"{option.name} takes text in quotes, and not {value}.")


def _checked(option: Option, text: str, folder: Path) -> str:
    """Return the text with its paths starting from `folder`, unless the option's flag would refuse it."""
    try:
        value = option.metadata["type"](text)
    except ArgumentTypeError as error:
        raise UsageError(f"{option.name}: {error}.") from error
    except ValueError as error:
        raise UsageError(f"{option.name} cannot be {text!r}. It is {option.metadata['help']}.") from error
    choices = option.metadata.get("choices")
    if choices and value not in choices:
        raise UsageError(f"{option.name} must be one of {', '.join(map(str, choices))}, and not {text!r}.")

    if takes_arguments(option):
        return shlex.join(words(text, str(folder)))
    if (takes_paths(option) and text != _STANDARD_INPUT) or (takes_program(option) and "/" in text):
        return with_secrets(location_in(folder, text))
    return text


def plain_value(option: Option, value: Any) -> PlainValue | None:
    """Return a parsed value as `as_words` takes it, with absolute paths. It is None if the option is not set."""
    if is_switch(option):
        return bool(value)
    if value is None or (not value and not option.default):
        return None
    if takes_arguments(option):
        return shlex.join(value)
    if takes_several(option):
        return [str(_plain_item(option, item)) for item in value]
    return _plain_item(option, value)


def _plain_item(option: Option, value: Any) -> int | float | str:
    if takes_paths(option):
        return _STANDARD_INPUT if str(value) == _STANDARD_INPUT else with_secrets(value.absolute())
    if takes_program(option) and "/" in value:
        return str(Path(value).absolute())
    if isinstance(value, Ploidy):
        return value.recorded()
    if isinstance(value, FragmentLength):
        return f"{value.mean},{value.deviation}"
    if option.metadata["type"] is size:
        return size_in_words(value)
    assert isinstance(value, int | float | str)
    return value
