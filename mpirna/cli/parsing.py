"""From a command's words to its options."""

import argparse
import re
from collections.abc import Collection, Sequence
from typing import Any, NoReturn, TypeVar, cast

from argparse_dataclass import ArgumentParser

from mpirna.errors import UsageError
from mpirna.formats.remote.locations import location
from mpirna.options.common import ReadOptions
from mpirna.options.flags import flag_name
from mpirna.options.groups import in_groups
from mpirna.options.params import words_in
from mpirna.options.values import known_name, options_of

T = TypeVar("T")
_HELP_COLUMN = 32


class _Formatter(argparse.RawDescriptionHelpFormatter):
    """It keeps the lines of the examples, and has room for most flags beside their help."""

    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=_HELP_COLUMN)


class Parser(ArgumentParser):  # type: ignore[misc]
    """The parser of a dataclass of options. It raises UsageError where argparse would print a message and exit."""

    def __init__(self, options: type[Any], command: str, description: str | None) -> None:
        """`description` heads the help."""
        self._definitions: dict[str, dict[str, Any]] = {}
        self.actions: dict[str, Any] = {}
        """What argparse has made of each option."""
        has_groups = issubclass(options, ReadOptions)
        # A line of usage with all options would fill the first screen.
        usage = argparse.SUPPRESS if has_groups else None
        settings = {"formatter_class": _Formatter, "allow_abbrev": False, "add_help": False}
        super().__init__(options, prog=f"mpirna {command}", usage=usage, description=description, **settings)

        groups = in_groups(options) if has_groups else {"options": list(options_of(options).values())}
        for title, group in groups.items():
            section = self.add_argument_group(title)
            for option in group:
                (name,) = option.metadata.get("args", [flag_name(option.name)])
                definition = self._definitions[name]
                # argparse-dataclass does not pass a field's action on.
                if "action" in option.metadata:
                    definition |= {"action": option.metadata["action"], "default": option.default}
                self.actions[option.name] = section.add_argument(name, **definition)
        section = self.add_argument_group("Help")
        section.add_argument("-h", "--help", action="help", help="show this text")

    def add_argument(self, name: str, **definition: Any) -> None:
        """Keep what argparse-dataclass makes of a field, so that it can be added to its group."""
        self._definitions[name] = definition

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See '{self.prog} --help'.")


def parse(options: type[T], command: str, description: str | None, arguments: Sequence[str]) -> T:
    """Parse a command's arguments into an object of the dataclass `options`. `description` heads the help."""
    words = _with_values_joined(arguments)
    if issubclass(options, ReadOptions) and not {"-h", "--help"} & set(words):
        of_file, _ = _split_at_params(options, command, words)
        words = [*of_file, *words]
    parser = Parser(options, command, description)
    # parse_args would make the object a second time from its own attributes, with the implied ones as if given.
    parsed, unknown = parser.parse_known_args(words)
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return cast(T, parsed)


def with_params_written_out(options: type[ReadOptions], command: str, arguments: Sequence[str]) -> list[str]:
    """Return the arguments with the settings of --params in its place, so that they no longer depend on that file."""
    of_file, others = _split_at_params(options, command, _with_values_joined(arguments))
    return [*of_file, *others]


def _split_at_params(options: type[ReadOptions], command: str, words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the words for the settings of --params that hold, and the command's words but --params and --unset."""
    finder = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    # A flag that lacks its value is reported by the command's own parser.
    finder.add_argument("--params", nargs="?", type=location)
    finder.add_argument("--unset", nargs="*", action="extend", default=[])
    found, others = finder.parse_known_args(words)
    if not found.params:
        return [], others
    names = options_of(options)
    flags = {word.partition("=")[0] for word in words}
    given = [name for name in names if flag_name(name) in flags]
    unset = [known_name(key, names) for key in found.unset]
    return words_in(found.params, options, command, given, unset), others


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
