"""What a sample may be called."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from mpirna.errors import UsageError

LONGEST_SAMPLE_NAME = 200


def name_from_files(reads: Sequence[Path]) -> str:
    stem = re.sub(r"(\.(fastq|fq|txt|bam|cram))?(\.(gz|bgz|bz2|xz|zst))?$", "", reads[0].name, flags=re.IGNORECASE)
    return re.sub(r"[._-]R?1(_001)?$" if len(reads) == 2 else r"[._-]R1(_001)?$", "", stem) or "sample"


def name_problem(name: str) -> str:
    if name in (".", "..") or "/" in name or not name.isprintable() or name != name.strip():
        return (
            f"the name {name!r} becomes a folder and a read group, so it cannot be '.' or '..', hold '/' "
            "or control characters, or start or end with a space."
        )
    if len(name.encode()) > LONGEST_SAMPLE_NAME:
        return f"the name is longer than {LONGEST_SAMPLE_NAME} bytes. Shorten it."
    return ""


def check_sample_flag(name: str) -> None:
    if problem := name_problem(name):
        raise UsageError(f"--sample: {problem}")


def key_of(name: str) -> str:
    """For file names that hold none of the user's text."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]
