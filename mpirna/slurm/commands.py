"""SLURM's own commands."""

import re
import shutil
import subprocess
from collections import Counter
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
    rows = [line.split() for line in slurm("sinfo", "--noheader", "--Node", "--format=%P %c %m %d %l %N").splitlines()]
    names = (partition or "").split(",")
    rows = [row for row in rows if row[0].rstrip("*") in names or (not partition and row[0].endswith("*"))]
    if not rows:
        raise MpirnaError(
            f"SLURM has no {f'partition {partition}' if partition else 'default partition'}. Name one with --partition."
        )
    kept = kept_from_jobs(slurm("scontrol", "--all", "--oneliner", "show", "nodes"))
    cores, memory, scratch = (
        min(int(row[column].rstrip("+")) - kept.get(row[5], {}).get(what, 0) for row in rows)
        for column, what in enumerate(("cores", "memory", "scratch"), 1)
    )
    limits = [minutes_in(row[4]) for row in rows if row[4][0].isdecimal()]
    return NodeKind(cores, memory << 20, scratch << 20, min(limits, default=None))


def kept_from_jobs(description: str) -> dict[str, dict[str, int]]:
    """The CPUs and MiB that each node keeps for the system. sinfo counts them in."""
    kept = {}
    for name, line in re.findall(r"^NodeName=(\S+)(.*)", description, re.MULTILINE):
        numbers = Counter({field: int(number) for field, number in re.findall(r" (\w+)=(\d+)\b", line)})
        # CPUEfctv, since SLURM 22.05, also knows of CpuSpecList.
        usable = numbers["CPUEfctv"] or numbers["CPUTot"] - numbers["CoreSpecCount"] * numbers["ThreadsPerCore"]
        kept[name] = {"cores": numbers["CPUTot"] - usable, "memory": numbers["MemSpecLimit"]}
    return kept


def minutes_in(text: str) -> int:
    """Of a time as sbatch reads it: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    if not (found := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text.strip())):
        raise ValueError(text)
    parts = [int(part) for part in found[2].split(":")]
    hours, minutes, seconds = [*parts, 0, 0][:3] if found[1] or len(parts) == 3 else [0, *parts, 0][:3]
    return (int(found[1] or 0) * 24 + hours) * 60 + minutes + -(-seconds // 60)
