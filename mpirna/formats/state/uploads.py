"""uploaded.json: the size and time that each result had when it was uploaded."""

import json
from contextlib import suppress
from pathlib import Path

FORMAT_VERSION = 1


def read_uploads(path: Path) -> dict[str, list[int]]:
    """Return each uploaded file's size and time. A missing or damaged record gives none, so all are uploaded again."""
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        return dict(json.loads(path.read_bytes())["files"])
    return {}


def uploads_text(files: dict[str, list[int]]) -> str:
    """Return the text that `read_uploads` reads."""
    return json.dumps({"format_version": FORMAT_VERSION, "files": files})
