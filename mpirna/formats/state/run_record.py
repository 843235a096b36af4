"""Reading run.json, the record of a run that has ended."""

import json
from pathlib import Path
from typing import Any

from mpirna.errors import MpirnaError

FORMAT_VERSION = 1
RunRecord = dict[str, Any]


def read_run(path: Path) -> RunRecord:
    """Read run.json, but refuse one that is missing, damaged or from a later release."""
    try:
        run: RunRecord = json.loads(path.read_bytes())
        version = int(run["format_version"])
    except (FileNotFoundError, NotADirectoryError) as error:
        raise MpirnaError(f"{path} is missing. Name the --out folder of a run that has ended.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise MpirnaError(f"{path}: it is damaged, or not mpirna's. Run the command that wrote it again.") from error
    if version > FORMAT_VERSION:
        raise MpirnaError(f"{path}: a later mpirna wrote it. Upgrade mpirna to read it.")
    return run
