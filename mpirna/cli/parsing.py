"""From a command's words to its options."""

from collections.abc import Sequence
from typing import NoReturn, TypeVar

from argparse_dataclass import ArgumentParser

from mpirna.errors import UsageError

T = TypeVar("T")


class _Parser(ArgumentParser[T]):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See '{self.prog} --help'.")


def parse(options: type[T], command: str, description: str | None, arguments: Sequence[str]) -> T:
    # argparse would take the value in "--star-args --alignIntronMax" for a flag.
    words = iter(arguments)
    joined = [
        f"{word}={next(words, '')}"
        if word[:2] == "--" and word.endswith("-args") and "=" not in word
        else word
        for word in words
    ]
    return _Parser(options, prog=f"mpirna {command}", description=description, allow_abbrev=False).parse_args(
        joined
    )
