"""Fetch GATK from its Maven artifact, or unpack a release, and print the path of its command."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mpirna.cli.parsing import parse
from mpirna.errors import UsageError
from mpirna.options.flags import flag
from mpirna.tools.gatk.install import VERSION, install_gatk, unpack_release


@dataclass
class InstallOptions:
    """The flags of `mpirna install-gatk`."""

    prefix: Path | None = flag(Path, "DIR", "it goes into DIR/gatk-VERSION (default: the user's cache)")
    zip: Path | None = flag(Path, "FILE", "a release's gatk-VERSION.zip, for a machine without Maven or internet")
    release: str | None = flag(str, "VERSION", f"which one Maven fetches (default: {VERSION})")


def main(arguments: Sequence[str]) -> Path:
    options = parse(InstallOptions, "install-gatk", __doc__, arguments)
    if options.zip and options.release:
        raise UsageError("--zip holds its own release. Leave out --release.")
    if options.zip:
        command = unpack_release(options.zip, options.prefix)
    else:
        command = install_gatk(options.prefix, options.release or VERSION)
    print(command)
    return command
