"""A site file: lines of `flag = value` that stand for the flags of `mpirna submit`."""

import re
from collections.abc import Collection
from pathlib import Path

from mpirna.errors import UsageError
from mpirna.formats.files import open_input

_LARGEST_BYTES = 1 << 20
_SETTING = re.compile(r"-*([A-Za-z][\w-]*)\s*(?:[=:]\s*|\s)(.*)")
"""A name, perhaps with leading dashes, and its value after "=", ":" or a space."""
_QUOTED = re.compile(r"""^(["'])((?:(?!\1).)*)\1$""")
"""A value that is wholly within one pair of quotes. The second group is the text between them."""
_COMMENT = re.compile(r"\s+#.*")
_NOT_A_SETTING = re.compile(r"$|[#;]|\[.*\]$")
"""An empty line, a comment or a [section] heading."""


def flags_in(path: Path, known: Collection[str]) -> list[str]:
    """Return a site file's settings as words of the form --flag=value. `known` has the field names that it may set."""
    with open_input(path) as stream:
        content = stream.read(_LARGEST_BYTES)
    try:
        # Text pasted from a cluster's web page has no-break spaces, and a shell does not split words at them.
        lines = content.decode().replace("\N{NO-BREAK SPACE}", " ").splitlines()
    except UnicodeDecodeError as error:
        raise UsageError(f"{path}: not UTF-8 text. Save it as UTF-8.") from error
    flags = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if _NOT_A_SETTING.match(line):
            continue
        match = _SETTING.fullmatch(line)
        name = match[1].lower().replace("-", "_") if match else ""
        value = match[2] if match else ""
        if name not in known or not value:
            raise UsageError(
                f"{path}, line {number}: not 'name = value' with one of the names "
                f"{', '.join(name.replace('_', '-') for name in known)}. Start a comment with #."
            )
        # A prologue is a line for the shell, in which # need not start a comment.
        if name != "prologue":
            value = _COMMENT.sub("", value)
        value = _QUOTED.sub(r"\2", value)
        flags.append(f"--{name.replace('_', '-')}={value}")
    return flags
