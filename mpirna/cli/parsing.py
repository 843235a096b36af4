"""From a command's words to its options."""

import re
from collections.abc import Sequence
from typing import NoReturn, TypeVar, cast

from argparse_dataclass import ArgumentParser

from mpirna.errors import UsageError

T = TypeVar("T")


class _Parser(ArgumentParser):  # type: ignore[misc]
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See '{self.prog} --help'.")


def parse(options: type[T], command: str, description: str | None, arguments: Sequence[str]) -> T:
    # argparse would take the value in "--star-args --alignIntronMax" for a flag.
    words = iter(arguments)
    joined = [f"{word}={next(words, '')}" if re.fullmatch(r"--[\w-]+-args", word) else word for word in words]
    parser = _Parser(options, prog=f"mpirna {command}", description=description, allow_abbrev=False)
    return cast(T, parser.parse_args(joined))
