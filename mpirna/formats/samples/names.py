"""What a sample may be called."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from mpirna.errors import UsageError

LONGEST_SAMPLE_NAME = 200
_KEY_LENGTH = 16


def name_from_files(reads: Sequence[Path]) -> str:
    """Return a sample's name from that of its first file, without the extensions and a mate's suffix such as _R1."""
    stem = re.sub(r"(\.(fastq|fq|txt|bam|cram))?(\.(gz|bgz|bz2|xz|zst))?$", "", reads[0].name, flags=re.IGNORECASE)
    # A bare _1 is taken for a mate's number only in a pair of files.
    mate_suffix = r"[._-]R?1(_001)?$" if len(reads) == 2 else r"[._-]R1(_001)?$"
    return re.sub(mate_suffix, "", stem) or "sample"


def name_problem(name: str) -> str:
    """Return why a sample cannot have this name, or "" if it can."""
    if name in (".", "..") or "/" in name or not name.isprintable() or name != name.strip():
        return (
            f"the name {name!r} becomes a folder and a read group, so it cannot be '.' or '..', hold '/' "
            "or control characters, or start or end with a space."
        )
    if len(name.encode()) > LONGEST_SAMPLE_NAME:
        return f"the name is longer than {LONGEST_SAMPLE_NAME} bytes. Shorten it."
    return ""


def check_sample_flag(name: str) -> None:
    """Refuse a value of --sample that is not a valid name."""
    problem = name_problem(name)
    if problem:
        raise UsageError(f"--sample: {problem}")


def key_of(name: str) -> str:
    """Return a short hash of a sample's name, for file names that must hold none of the user's text."""
    return hashlib.sha256(name.encode()).hexdigest()[:_KEY_LENGTH]
