"""uploaded.json: the size and time that each result had when it was uploaded."""

import json
from contextlib import suppress
from pathlib import Path

from mpirna.formats.files import atomic

FORMAT_VERSION = 1


def read_uploads(path: Path) -> dict[str, list[int]]:
    """Nothing if the file is damaged, so that all results are uploaded again."""
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        return dict(json.loads(path.read_bytes())["files"])
    return {}


def write_uploads(path: Path, files: dict[str, list[int]]) -> None:
    with atomic(path) as partial:
        partial.write_text(json.dumps({"format_version": FORMAT_VERSION, "files": files}))
