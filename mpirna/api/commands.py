"""`mpirna.call` and `mpirna.count`, whose keyword arguments are made from the commands' options."""

import inspect
import os
from collections.abc import Callable, Sequence
from numbers import Integral
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from mpirna.api import results
from mpirna.api.running import command_error, run_ranks
from mpirna.cli import call as call_command
from mpirna.cli import count as count_command
from mpirna.errors import MpirnaError, UsageError
from mpirna.formats.remote.secrets import without_secrets
from mpirna.options import values
from mpirna.options.flags import positive, threshold
from mpirna.options.groups import in_groups
from mpirna.options.ploidy import Ploidy
from mpirna.options.values import Option

PathName = str | os.PathLike[str]
_HOW_IT_RUNS = """The arguments are the command's options, with _ in place of -. Those that are None are not given.
It returns what `mpirna.open` returns for the output folder, or None after a dry run. If the command fails, it raises
`mpirna.MpirnaError` with the command's message.

Ranks:
    ranks: the number of MPI processes (default: 1)
    launcher: the command that starts several, to which -n and their number are added (default: mpirun)"""


def _function_for(name: str, command: ModuleType) -> Callable[..., results.Results | None]:
    """Return the function that runs a command, with the signature and the documentation of its options."""
    options_class = command.options_class()

    def run(*, ranks: int = 1, launcher: str | Sequence[str] = "mpirun", **arguments: object) -> results.Results | None:
        if not isinstance(ranks, Integral) or ranks < 1:
            raise UsageError(f"ranks must be a whole number of at least 1, and not {ranks!r}.")
        try:
            words = _as_command_line(options_class, arguments)
            options = command.options_from(words)
        except MpirnaError as error:
            # Like the command's, the message must hold no password.
            raise command_error(without_secrets(str(error)), error.exit_status) from None
        run_ranks([name, *words], ranks, launcher)
        return None if options.dry_run else results.open(options.local_out)

    groups = in_groups(options_class)
    summary = str(command.__doc__).partition("\n")[0]
    run.__name__ = name
    run.__qualname__ = name
    run.__doc__ = "\n\n".join([summary, _HOW_IT_RUNS, *(_help_of(title, group) for title, group in groups.items())])
    run.__signature__ = _signature_with(run, [option for group in groups.values() for option in group])  # type: ignore[attr-defined]
    return run


def _as_command_line(options_class: type[Any], arguments: dict[str, object]) -> list[str]:
    options = values.options_of(options_class)
    words: list[str] = []
    for key, value in arguments.items():
        name = values.known_name(key, [*options, "ranks", "launcher"])
        if name not in options:
            raise UsageError(f"{key} must be written as {name}.")
        of_option = values.as_words(options[name], value, Path())
        words += of_option
        # False and empty values have no flag, but must override the file too.
        if value is not None and not of_option and arguments.get("params"):
            words.append(f"--unset={name}")
    return words


def _help_of(title: str, group: Sequence[Option]) -> str:
    return "\n    ".join([f"{title}:", *(f"{option.name}: {option.metadata['help']}" for option in group)])


def _signature_with(run: Callable[..., object], options: Sequence[Option]) -> inspect.Signature:
    """Return the function's signature, with a parameter for each option in place of its other keyword arguments."""
    signature = inspect.signature(run)
    *own_parameters, _ = signature.parameters.values()
    parameters = [
        inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_type_of(option) | None)
        for option in options
    ]
    return signature.replace(parameters=[*own_parameters, *parameters])


def _type_of(option: Option) -> Any:
    """Return the type of the values that Python may give an option."""
    kind = option.metadata.get("type")
    if values.is_switch(option):
        return bool
    if option.metadata.get("choices"):
        return Literal[tuple(option.metadata["choices"])]
    if values.takes_arguments(option):
        return str | Sequence[PathName | float]
    if values.takes_paths(option) or values.takes_program(option):
        return PathName | Sequence[PathName] if values.takes_several(option) else PathName
    if values.takes_several(option):
        return str | Sequence[str]
    return {int: int, positive: int, threshold: float, Ploidy.parse: int | str}.get(kind, str)


call = _function_for("call", call_command)
count = _function_for("count", count_command)
