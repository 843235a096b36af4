"""Functions that declare the fields of an options class as flags, and parsers of the flags' values."""

import re
from argparse import Action, ArgumentError, ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import field
from typing import Any

from mpirna.tools.user_words import words


class _OnlyOnce(Action):
    """The action of a flag that is refused when it is repeated with another value."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, value: Any, flag: str | None = None) -> None:
        if getattr(namespace, self.dest, None) not in (self.default, value):
            raise ArgumentError(self, "it takes one file, and is given twice")
        setattr(namespace, self.dest, value)


class _AddsUp(Action):
    """The action of a flag that takes several values, and keeps them all when it is repeated."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, flag: str | None = None) -> None:
        earlier = getattr(namespace, self.dest)
        setattr(namespace, self.dest, values if earlier is self.default else earlier + values)


def one_file(kind: Any, metavar: str, help: str) -> Any:
    """Return the field of a flag that takes one file, and that users might repeat in order to give several.

    Such a repeat is refused, where argparse would keep only the last file.
    """
    return flag(kind, metavar, help, action=_OnlyOnce)


def flag(kind: Any, metavar: str | None, help: str, default: Any = None, **more: Any) -> Any:
    """Return the field of a flag that takes a value. `kind` parses the value, and `more` goes to argparse."""
    if more.get("nargs"):
        more["action"] = _AddsUp
    return field(default=default, metadata={"type": kind, "metavar": metavar, "help": help, **more})


def switch(help: str) -> Any:
    """Return the field of a flag that takes no value."""
    return field(default=False, metadata={"help": help})


def arguments_for(tool: str, implied: str = "") -> Any:
    """Return the field of a flag with extra arguments for a tool. The help says that it implies the flag `implied`."""
    help_text = f"more arguments for {tool}"
    if implied:
        help_text += f"; implies {implied}"
    return flag(words, "'ARGS'", help_text, (), action=_AddsUp)


def positive(text: str) -> int:
    """Parse a whole number of at least 1."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def threshold(text: str) -> float:
    """Parse a number from 0 to below a billion."""
    if not 0 <= float(text) < 1e9:
        raise ValueError(text)
    return float(text)


def size(text: str) -> int:
    """Parse a size such as 64G or 1.5TB into bytes. As in SLURM, units are powers of 1024."""
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*([KMGT])(I?B)?\s*", text.upper())
    if not match:
        raise ArgumentTypeError(f"{text!r} is not a size with a unit, such as 64G")
    number = float(match[1])
    power = 1 + "KMGT".index(match[2])
    return int(number * 1024**power)


def size_in_words(byte_count: int) -> str:
    """Return a text that `size` parses into exactly so many bytes."""
    for unit, unit_bytes in (("T", 1024**4), ("G", 1024**3), ("M", 1024**2)):
        if byte_count % unit_bytes == 0:
            return f"{byte_count // unit_bytes}{unit}"
    return f"{byte_count / 1024:.10f}K"


def flag_name(name: str) -> str:
    """Return a field's flag as the user types it, such as --known-sites for known_sites."""
    return f"--{name.replace('_', '-')}"


def one_or_several(values: list[Any] | None) -> object:
    """Return a flag's values as they are recorded, where a single one is not in a list."""
    return values[0] if values and len(values) == 1 else values
