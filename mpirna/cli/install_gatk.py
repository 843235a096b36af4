"""Fetch GATK from its Maven artifact into the user's cache, and print the path of its command."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mpirna.cli.parsing import parse
from mpirna.tools.gatk_install import install_gatk


@dataclass
class InstallOptions:
    pass


def main(arguments: Sequence[str]) -> Path:
    parse(InstallOptions, "install-gatk", __doc__, arguments)
    command = install_gatk()
    print(command)
    return command
