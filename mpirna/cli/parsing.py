"""From a command's words to its options."""

import re
from collections.abc import Collection, Sequence
from dataclasses import fields
from typing import Any, NoReturn, TypeVar, cast

from argparse_dataclass import ArgumentParser

from mpirna.errors import UsageError
from mpirna.options.flags import flag_name

T = TypeVar("T")


class _Parser(ArgumentParser):  # type: ignore[misc]
    """A parser that raises UsageError where argparse would print a message and exit."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See '{self.prog} --help'.")


def parse(options: type[T], command: str, description: str | None, arguments: Sequence[str]) -> T:
    """Parse a command's arguments into an object of the dataclass `options`. `description` heads the help."""
    words = _with_values_joined(arguments)
    parser = _Parser(
        options, prog=f"mpirna {command}", description=description, allow_abbrev=False, conflict_handler="resolve"
    )
    for field in fields(cast(Any, options)):
        # argparse-dataclass does not pass a field's action on, so such a flag is defined again.
        if "action" in field.metadata:
            parser.add_argument(flag_name(field.name), dest=field.name, default=field.default, **field.metadata)
    return cast(T, parser.parse_args(words))


def _with_values_joined(arguments: Sequence[str]) -> list[str]:
    """Return the arguments with each --TOOL-args or --sbatch joined to its value by "=".

    Otherwise argparse would take the value in "--star-args --alignIntronMax" for a flag.
    """
    joined: list[str] = []
    words = iter(arguments)
    for word in words:
        if re.fullmatch(r"--[\w-]+-args|--sbatch", word):
            value = next(words, "")
            joined.append(f"{word}={value}")
        else:
            joined.append(word)
    return joined


def split_at_command(
    options: type[T], command: str, description: str | None, arguments: Sequence[str], inner: Collection[str]
) -> tuple[list[str], str, list[str]]:
    """Split the arguments of a command, such as `submit`, that runs one of the `inner` commands.

    Return the outer command's words, the inner command's name, and the inner command's words.
    """
    switches = {"--print", "--help", "-h"}
    index = 0
    while index < len(arguments) and arguments[index].startswith("-"):
        is_one_word = "=" in arguments[index] or arguments[index] in switches
        index += 1 if is_one_word else 2
    if index >= len(arguments) or arguments[index] not in inner:
        # Parsing shows the help, or reports a bad flag, before the command is reported as missing.
        parse(options, command, description, arguments[:index])
        raise UsageError(f"after the options of 'mpirna {command}', name one of {', '.join(inner)} with its options.")
    return list(arguments[:index]), arguments[index], list(arguments[index + 1 :])
