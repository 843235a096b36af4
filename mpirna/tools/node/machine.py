"""What this node allows a job."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import psutil

_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""By the controller that a line of /proc/self/cgroup names: none in version 2."""


def memory_limit(membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> int:
    """The least of the machine's memory, the limits of this process's cgroups, and what SLURM granted."""
    granted = int(os.environ.get("SLURM_MEM_PER_NODE", 0)) << 20
    return min(psutil.virtual_memory().total, *_cgroup_limits(membership, root), granted or 1 << 62)


def _cgroup_limits(membership: Path, root: Path) -> Iterator[int]:
    for controller, group in re.findall(r"^\d+:(memory|):/(.*)$", membership.read_text(), re.MULTILINE):
        for folder in (Path(group), *Path(group).parents):
            file = root / controller / folder / _LIMIT_FILES[controller]
            if file.exists() and (limit := file.read_text().strip()).isdecimal():
                yield int(limit)


def is_in_memory(folder: Path) -> bool:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if folder.is_relative_to(mount.mountpoint)]
    return bool(mounts) and sorted(mounts, key=lambda mount: len(mount.mountpoint))[-1].fstype in ("tmpfs", "ramfs")


def scratch_base(chosen: Path | None) -> Path:
    return chosen or Path(os.environ.get("SLURM_TMPDIR") or os.environ.get("TMPDIR") or "/tmp")
