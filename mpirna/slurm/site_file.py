"""A site file: lines of `flag = value` that stand for the flags of `mpirna submit`."""

import re
from collections.abc import Collection
from pathlib import Path

from mpirna.errors import UsageError
from mpirna.formats.files import open_input

_LARGEST_BYTES = 1 << 20
_SETTING = re.compile(r"-*([A-Za-z][\w-]*)\s*(?:[=:]\s*|\s)(.*)")
_QUOTED, _COMMENT = re.compile(r"""^(["'])((?:(?!\1).)*)\1$"""), re.compile(r"\s+#.*")
_NOT_A_SETTING = re.compile(r"$|[#;]|\[.*\]$")


def flags_in(path: Path, known: Collection[str]) -> list[str]:
    with open_input(path) as stream:
        content = stream.read(_LARGEST_BYTES)
    try:
        # Text pasted from a cluster's web page has these, and a shell does not split words at them.
        lines = content.decode().replace("\N{NO-BREAK SPACE}", " ").splitlines()
    except UnicodeDecodeError as error:
        raise UsageError(f"{path}: not UTF-8 text. Save it as UTF-8.") from error
    flags = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if _NOT_A_SETTING.match(line):
            continue
        found = _SETTING.fullmatch(line)
        if not found or (name := found[1].lower().replace("-", "_")) not in known or not found[2]:
            raise UsageError(
                f"{path}, line {number}: not 'name = value' with one of the names "
                f"{', '.join(name.replace('_', '-') for name in known)}. Start a comment with #."
            )
        value = _QUOTED.sub(r"\2", found[2] if name == "prologue" else _COMMENT.sub("", found[2]))
        flags.append(f"--{name.replace('_', '-')}={value}")
    return flags
