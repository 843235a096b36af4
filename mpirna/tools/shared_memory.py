"""System V shared memory segments, which outlive the STAR that made them."""

import ctypes
import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

IPC_RMID = 0


class Segment(NamedTuple):
    key: int
    id: int
    size: int
    creator: int


def segments() -> list[Segment]:
    rows = (line.split() for line in Path("/proc/sysvipc/shm").read_text().splitlines()[1:])
    return [Segment(int(row[0]), int(row[1]), int(row[3]), int(row[9])) for row in rows]


def ids_of(keys: Collection[int]) -> list[int]:
    return sorted(segment.id for segment in segments() if segment.key in keys)


def remove(keys: Collection[int]) -> None:
    for segment in segments():
        if segment.key in keys and segment.creator == os.geteuid():
            ctypes.CDLL(None).shmctl(segment.id, IPC_RMID, None)


def largest_segment() -> int:
    """The most bytes that the kernel allows in one segment."""
    kernel = Path("/proc/sys/kernel")
    total = int((kernel / "shmall").read_text()) * os.sysconf("SC_PAGE_SIZE")
    return min(int((kernel / "shmmax").read_text()), total)
