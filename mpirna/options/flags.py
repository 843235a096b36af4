"""How a field of an options class says what flag it is."""

import re
from argparse import Action, ArgumentError, ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import field
from typing import Any

from mpirna.tools.user_words import words


class _OnlyOnce(Action):
    def __call__(self, parser: ArgumentParser, namespace: Namespace, value: Any, flag: str | None = None) -> None:
        if getattr(namespace, self.dest, None) not in (self.default, value):
            raise ArgumentError(self, "it takes one file, and is given twice")
        setattr(namespace, self.dest, value)


class _AddsUp(Action):
    """A flag that takes several values keeps them all when it is repeated."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, flag: str | None = None) -> None:
        earlier = getattr(namespace, self.dest)
        setattr(namespace, self.dest, values if earlier is self.default else earlier + values)


def one_file(kind: Any, metavar: str, help: str) -> Any:
    """For a flag that users might repeat in order to give several files."""
    return flag(kind, metavar, help, action=_OnlyOnce)


def flag(kind: Any, metavar: str | None, help: str, default: Any = None, **more: Any) -> Any:
    if more.get("nargs"):
        more["action"] = _AddsUp
    return field(default=default, metadata={"type": kind, "metavar": metavar, "help": help, **more})


def switch(help: str) -> Any:
    return field(default=False, metadata={"help": help})


def arguments_for(tool: str, implied: str = "") -> Any:
    return flag(words, "'ARGS'", f"more arguments for {tool}{implied and f'; implies {implied}'}", (), action=_AddsUp)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def threshold(text: str) -> float:
    if not 0 <= float(text) < 1e9:
        raise ValueError(text)
    return float(text)


def size(text: str) -> int:
    """Such as 64G or 1.5TB. As in SLURM, units are powers of 1024."""
    if not (found := re.fullmatch(r"\s*(\d+\.?\d*)\s*([KMGT])(I?B)?\s*", text.upper())):
        raise ArgumentTypeError(f"{text!r} is not a size with a unit, such as 64G")
    return int(float(found[1]) * 1024 ** (1 + "KMGT".index(found[2])))


def spelled(name: str) -> str:
    """The flag of a field."""
    return f"--{name.replace('_', '-')}"
