"""How a field of an options class says what flag it is."""

import os
import shlex
from dataclasses import field
from typing import Any


def flag(kind: Any, metavar: str | None, help: str, default: Any = None, **more: Any) -> Any:
    return field(default=default, metadata={"type": kind, "metavar": metavar, "help": help, **more})


def switch(help: str) -> Any:
    return field(default=False, metadata={"help": help})


def arguments_for(tool: str, implied: str = "") -> Any:
    return flag(words, "'ARGS'", f"more arguments for {tool}{implied and f'; implies {implied}'}", ())


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def threshold(text: str) -> float:
    if not 0 <= float(text) < 1e9:
        raise ValueError(text)
    return float(text)


def words(text: str) -> tuple[str, ...]:
    """Tools run in scratch, so words that name files become absolute."""
    return tuple(os.path.abspath(word) if os.path.isfile(word) else word for word in shlex.split(text))


def spelled(name: str) -> str:
    """The flag of a field."""
    return f"--{name.replace('_', '-')}"
