"""Print a script that completes mpirna's commands and flags. In ~/.bashrc: eval "$(mpirna completion bash)"."""

import argparse
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import shtab

from mpirna.cli import call, count, index
from mpirna.cli.clean import CleanOptions
from mpirna.cli.demo import DemoOptions
from mpirna.cli.doctor import DoctorOptions
from mpirna.cli.install_gatk import InstallOptions
from mpirna.cli.main import COMMANDS
from mpirna.cli.parsing import Parser, parse
from mpirna.cli.report import ReportOptions
from mpirna.options.values import options_of, takes_paths, takes_program
from mpirna.slurm.submission import LaunchOptions, SubmitOptions

_INNER_COMMANDS = {"submit": ("call", "count", "index"), "launch": ("call", "count", "index", "doctor")}


@dataclass
class CompletionOptions:
    """The argument of `mpirna completion`."""

    shell: str = field(metadata={"args": ["shell"], "choices": ["bash", "zsh"], "help": "the shell that is to run it"})


def main(arguments: Sequence[str]) -> None:
    shell = parse(CompletionOptions, "completion", __doc__, arguments).shell
    parser = argparse.ArgumentParser(prog="mpirna")
    _add_commands(parser, COMMANDS)
    print(shtab.complete(parser, shell))


def _add_commands(parser: argparse.ArgumentParser, commands: Collection[str]) -> None:
    """Give the parser one for each command, since shtab reads a tree of parsers."""
    subparsers = parser.add_subparsers()
    for command in commands:
        options = _options_class_of(command)
        flags = Parser(options, command, None)
        definitions = options_of(options)
        with_files = [name for name, option in definitions.items() if takes_paths(option) or takes_program(option)]
        for name in with_files:
            flags.actions[name].complete = shtab.FILE
        subparser = subparsers.add_parser(command, parents=[flags], add_help=False, help=COMMANDS[command])
        if command in _INNER_COMMANDS:
            _add_commands(subparser, _INNER_COMMANDS[command])


def _options_class_of(command: str) -> type[Any]:
    classes: dict[str, type[Any]] = {
        "call": call.options_class(),
        "count": count.options_class(),
        "index": index.options_class(),
        "report": ReportOptions,
        "demo": DemoOptions,
        "doctor": DoctorOptions,
        "install-gatk": InstallOptions,
        "submit": SubmitOptions,
        "launch": LaunchOptions,
        "clean": CleanOptions,
        "completion": CompletionOptions,
    }
    return classes[command]
