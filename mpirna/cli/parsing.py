"""From a command's words to its options."""

import re
from collections.abc import Collection, Sequence
from dataclasses import fields
from typing import Any, NoReturn, TypeVar, cast

from argparse_dataclass import ArgumentParser

from mpirna.errors import UsageError
from mpirna.options.flags import spelled

T = TypeVar("T")


class _Parser(ArgumentParser):  # type: ignore[misc]
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See '{self.prog} --help'.")


def parse(options: type[T], command: str, description: str | None, arguments: Sequence[str]) -> T:
    # argparse would take the value in "--star-args --alignIntronMax" for a flag.
    words = iter(arguments)
    joined = [f"{word}={next(words, '')}" if re.fullmatch(r"--[\w-]+-args|--sbatch", word) else word for word in words]
    parser = _Parser(
        options, prog=f"mpirna {command}", description=description, allow_abbrev=False, conflict_handler="resolve"
    )
    for field in fields(cast(Any, options)):
        if "action" in field.metadata:  # argparse-dataclass does not pass it on.
            parser.add_argument(spelled(field.name), dest=field.name, default=field.default, **field.metadata)
    return cast(T, parser.parse_args(joined))


def split_at_command(
    options: type[T], command: str, description: str | None, arguments: Sequence[str], inner: Collection[str]
) -> tuple[list[str], str, list[str]]:
    """For a command that takes one of the `inner` ones: its own words, that command, and that one's words."""
    switches = {"--print", "--help", "-h"}
    place = 0
    while place < len(arguments) and arguments[place].startswith("-"):
        place += 1 if "=" in arguments[place] or arguments[place] in switches else 2
    if place >= len(arguments) or arguments[place] not in inner:
        parse(options, command, description, arguments[:place])
        raise UsageError(f"after the options of 'mpirna {command}', name one of {', '.join(inner)} with its options.")
    return list(arguments[:place]), arguments[place], list(arguments[place + 1 :])
