"""How a field of an options class says what flag it is."""

import re
from argparse import ArgumentTypeError
from dataclasses import field
from typing import Any

from mpirna.tools.user_words import words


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


def ploidy(text: str) -> int | str:
    """A number, or text in one form that starts with the usual number."""
    parts = sorted(part.replace(" ", "").rpartition("=")[::2] for part in text.split(","))
    if len(dict(parts)) < len(parts) or not all(number.isdecimal() and int(number) for _, number in parts):
        raise ArgumentTypeError(f"{text!r} is not like 2 or 2,chrM=1, with each contig once and numbers from 1")
    usual = int(dict(parts).get("", 2))
    others = [f"{contig}={int(number)}" for contig, number in parts if contig]
    return ",".join([str(usual), *others]) if others else usual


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
