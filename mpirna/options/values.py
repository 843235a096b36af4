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

import numpy as np

from mpirna.errors import UsageError
from mpirna.formats.remote.locations import location, location_in, with_secrets
from mpirna.genomics.transcripts.abundance import FragmentLength
from mpirna.options.call import CallOptions
from mpirna.options.count import CountOptions
from mpirna.options.flags import flag_name, positive, size, size_in_words, threshold
from mpirna.options.ploidy import Ploidy
from mpirna.tools.user_words import words

Option = Field[Any]
"""A field of an options class."""
PlainValue = bool | int | float | str | list[str]
_STANDARD_INPUT = "-"
_MIN_LIKENESS = 0.7
_FORMS = {int: "a whole number", positive: "a whole number from 1 on", threshold: "a number from 0 on"}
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
    for command, options_class in (("call", CallOptions), ("count", CountOptions)):
        if name in options_of(options_class):
            raise UsageError(f"{key} is only for {command}. Leave it out, or in a file put it under [{command}].")
    nearest = get_close_matches(name, names, n=1, cutoff=_MIN_LIKENESS)
    advice = f"Did you mean {nearest[0]}?" if nearest else "The command's --help lists the options."
    raise UsageError(f"{key} is not an option of this command. {advice}")


def as_words(option: Option, value: object, folder: Path) -> list[str]:
    """Return the words that give the option this value. Relative paths start from `folder`.

    None, False and an empty text or list give no words.
    """
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or (isinstance(value, str) and not value):
        return []
    if is_switch(option):
        if not isinstance(value, bool):
            raise UsageError(f"{option.name} must be true or false, without quotes, and not {value!r}.")
        return [flag_name(option.name)] if value else []

    if isinstance(value, Collection) and not isinstance(value, str | bytes | dict):
        texts = _texts_of_list(option, value)
    else:
        texts = [_as_text(option, value)]
    return [f"{flag_name(option.name)}={_checked(option, text, folder)}" for text in texts]


def _texts_of_list(option: Option, items: Collection[object]) -> list[str]:
    """Return a text for each time that the flag must be given."""
    if not (takes_several(option) or takes_arguments(option)):
        raise UsageError(f"{option.name} takes one value, as in {_usage_of(option)}, and not a list.")
    texts = [_as_text(option, item) for item in items]
    return [shlex.join(texts)] if takes_arguments(option) and texts else texts


def _usage_of(option: Option) -> str:
    return f"{flag_name(option.name)} {option.metadata['metavar'] or option.metadata['choices'][0]}"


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
        form = _FORMS.get(option.metadata["type"], "words as a shell takes them, with every quote closed")
        raise UsageError(f"{option.name} cannot be {text!r}. It takes {form}.") from error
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
    # A zero or an empty value stands for "not set", unless the default is another value.
    is_set = value is not None and bool(value or option.default)
    if not is_set:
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
