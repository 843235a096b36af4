"""SLURM's own commands."""

import re
import shutil
import subprocess
from collections import Counter
from typing import NamedTuple

from mpirna.errors import MpirnaError


class NodeKind(NamedTuple):
    """What a job can have of one node. Memory and scratch are in bytes."""

    cores: int
    memory: int
    scratch: int
    """The size of the local disk, or zero if SLURM does not know of any."""
    longest_minutes: int | None = None
    """The partition's time limit, or None if it has none."""


# These are the columns of sinfo's output, in the order of the format that `smallest_node` gives it.
_PARTITION, _CORES, _MEMORY_MIB, _SCRATCH_MIB, _TIME_LIMIT, _NODE = range(6)


def slurm(*command: str) -> str:
    """Run one of SLURM's commands, and return its output."""
    if not shutil.which(command[0]):
        raise MpirnaError(f"{command[0]} is not on PATH. Run this on a login node, or use --print.")
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise MpirnaError(f"{command[0]} refused: {done.stderr.strip()}")
    return done.stdout


def smallest_node(partition: str | None) -> NodeKind | None:
    """Return the least cores, memory, scratch and time that any node of a partition offers.

    Without a `partition`, the default one is meant. Away from the cluster, where there is no sinfo, return None.
    """
    if not shutil.which("sinfo"):
        return None
    output = slurm("sinfo", "--noheader", "--Node", "--format=%P %c %m %d %l %N")
    names = (partition or "").split(",")
    rows: list[list[str]] = []
    for line in output.splitlines():
        row = line.split()
        # sinfo marks the default partition with a star.
        is_default = row[_PARTITION].endswith("*")
        if row[_PARTITION].rstrip("*") in names or (not partition and is_default):
            rows.append(row)
    if not rows:
        wanted = f"partition {partition}" if partition else "default partition"
        raise MpirnaError(f"SLURM has no {wanted}. Name one with --partition.")

    reserved = reserved_resources(slurm("scontrol", "--all", "--oneliner", "show", "nodes"))

    def min_usable(column: int, resource: str) -> int:
        return min(int(row[column].rstrip("+")) - reserved.get(row[_NODE], {}).get(resource, 0) for row in rows)

    cores = min_usable(_CORES, "cores")
    memory_mib = min_usable(_MEMORY_MIB, "memory")
    scratch_mib = min_usable(_SCRATCH_MIB, "scratch")
    # A partition without a time limit has a word in that column.
    time_limits = [minutes_in(row[_TIME_LIMIT]) for row in rows if row[_TIME_LIMIT][0].isdecimal()]
    return NodeKind(cores, memory_mib << 20, scratch_mib << 20, min(time_limits, default=None))


def reserved_resources(description: str) -> dict[str, dict[str, int]]:
    """Return the CPUs and MiB that each node keeps for the system, which sinfo includes in its numbers.

    `description` is the output of `scontrol --oneliner show nodes`.
    """
    kept = {}
    for name, line in re.findall(r"^NodeName=(\S+)(.*)", description, re.MULTILINE):
        numbers = Counter({field: int(number) for field, number in re.findall(r" (\w+)=(\d+)\b", line)})
        # CPUEfctv, since SLURM 22.05, also knows of CpuSpecList.
        usable = numbers["CPUEfctv"] or numbers["CPUTot"] - numbers["CoreSpecCount"] * numbers["ThreadsPerCore"]
        kept[name] = {"cores": numbers["CPUTot"] - usable, "memory": numbers["MemSpecLimit"]}
    return kept


def minutes_in(text: str) -> int:
    """Return the minutes, rounded up, of a time as sbatch reads it: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S."""
    match = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text.strip())
    if not match:
        raise ValueError(text)
    days = int(match[1] or 0)
    parts = [int(part) for part in match[2].split(":")]
    starts_with_hours = bool(match[1]) or len(parts) == 3
    if not starts_with_hours:
        parts.insert(0, 0)
    # The parts that are left out at the end are zero.
    hours, minutes, seconds = [*parts, 0, 0][:3]
    return (days * 24 + hours) * 60 + minutes + (seconds + 59) // 60
