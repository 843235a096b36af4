"""What this node allows a job."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import psutil

_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""The file with a cgroup's limit, by the controller that a line of /proc/self/cgroup names. Version 2 names none."""
_NO_LIMIT = 1 << 62


def memory_limit(membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> int:
    """Return the least of the machine's memory, the limits of this process's cgroups, and what SLURM granted."""
    granted_mib = int(os.environ.get("SLURM_MEM_PER_NODE", 0))
    slurm_limit = granted_mib << 20 if granted_mib else _NO_LIMIT
    return min(psutil.virtual_memory().total, *_cgroup_limits(membership, root), slurm_limit)


def _cgroup_limits(membership: Path, root: Path) -> Iterator[int]:
    """Yield the memory limits, in bytes, of this process's cgroups and of all cgroups above them."""
    for controller, group in re.findall(r"^\d+:(memory|):/(.*)$", membership.read_text(), re.MULTILINE):
        for folder in (Path(group), *Path(group).parents):
            file = root / controller / folder / _LIMIT_FILES[controller]
            if file.exists():
                limit = file.read_text().strip()
                if limit.isdecimal():
                    yield int(limit)


def is_in_memory(folder: Path) -> bool:
    """Tell whether the folder is on a file system that keeps its files in memory."""
    mounts = [mount for mount in psutil.disk_partitions(all=True) if folder.is_relative_to(mount.mountpoint)]
    if not mounts:
        return False
    innermost = sorted(mounts, key=lambda mount: len(mount.mountpoint))[-1]
    return innermost.fstype in ("tmpfs", "ramfs")


def scratch_base(chosen: Path | None) -> Path:
    """Return the folder in which scratch is made: the user's choice, or else the node's temporary folder."""
    return chosen or Path(os.environ.get("SLURM_TMPDIR") or os.environ.get("TMPDIR") or "/tmp")
