"""SLURM's own commands."""

import re
import shutil
import subprocess
from typing import NamedTuple

from mpirna.errors import MpirnaError


class NodeKind(NamedTuple):
    cores: int
    memory: int
    scratch: int
    """Zero if SLURM does not know of any."""
    longest_minutes: int | None = None


def slurm(*command: str) -> str:
    if not shutil.which(command[0]):
        raise MpirnaError(f"{command[0]} is not on PATH. Run this on a login node, or use --print.")
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise MpirnaError(f"{command[0]} refused: {done.stderr.strip()}")
    return done.stdout


def smallest_node(partition: str | None) -> NodeKind | None:
    """Of a partition, or of the default one. None away from the cluster."""
    if not shutil.which("sinfo"):
        return None
    rows = [line.split() for line in slurm("sinfo", "--noheader", "--exact", "--format=%P %c %m %d %l").splitlines()]
    names = (partition or "").split(",")
    rows = [row for row in rows if row[0].rstrip("*") in names or (not partition and row[0].endswith("*"))]
    if not rows:
        raise MpirnaError(
            f"SLURM has no {f'partition {partition}' if partition else 'default partition'}. Name one with --partition."
        )
    cores, memory, scratch = (min(int(row[column].rstrip("+")) for row in rows) for column in (1, 2, 3))
    limits = [minutes_in(row[4]) for row in rows if row[4][0].isdecimal()]
    return NodeKind(cores, memory << 20, scratch << 20, min(limits, default=None))


def minutes_in(text: str) -> int:
    """Of a time as sbatch reads it: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    if not (found := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text.strip())):
        raise ValueError(text)
    parts = [int(part) for part in found[2].split(":")]
    hours, minutes, seconds = [*parts, 0, 0][:3] if found[1] or len(parts) == 3 else [0, *parts, 0][:3]
    return (int(found[1] or 0) * 24 + hours) * 60 + minutes + -(-seconds // 60)
