"""System V shared memory segments, which outlive the process that made them."""

import ctypes
import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

IPC_RMID, IPC_SET, IPC_STAT = range(3)
IPC_PRIVATE, IPC_CREAT, IPC_EXCL, SHM_NORESERVE = 0, 0o1000, 0o2000, 0o10000
_MODE_OFFSET = 20
"""In struct shmid_ds, after the key and four ids."""
_LIBC = ctypes.CDLL(None)


class Segment(NamedTuple):
    key: int
    id: int
    size: int
    creator: int


def _rows() -> list[list[str]]:
    table = Path("/proc/sysvipc/shm")  # A kernel without System V IPC lacks it.
    return [line.split() for line in (table.read_text() if table.exists() else "").splitlines()[1:]]


def segments() -> list[Segment]:
    return [Segment(int(row[0]), int(row[1]), int(row[3]), int(row[9])) for row in _rows()]


def resident_bytes(ids: Collection[int]) -> int:
    return sum(int(row[14]) for row in _rows() if int(row[1]) in ids)


def unused_ids(size: int) -> list[int]:
    """Of this user's private segments of that size to which no process is attached."""
    wanted = (IPC_PRIVATE, 600, size, 0, os.geteuid())
    return [int(row[1]) for row in _rows() if tuple(int(row[column]) for column in (0, 2, 3, 6, 9)) == wanted]


def ids_of(keys: Collection[int]) -> list[int]:
    return sorted(segment.id for segment in segments() if segment.key in keys)


def remove(keys: Collection[int], only_id: int | None = None) -> list[Segment]:
    """This user's segments with these keys and, if it is given, that id. Returns them."""
    ours = [s for s in segments() if s.key in keys and s.creator == os.geteuid() and only_id in (None, s.id)]
    return [segment for segment in ours if _LIBC.shmctl(segment.id, IPC_RMID, None) == 0]


def make_private(segment_id: int) -> None:
    """STAR lets every user read and write its segments."""
    status = ctypes.create_string_buffer(256)
    if _LIBC.shmctl(segment_id, IPC_STAT, status) == 0:
        ctypes.c_uint16.from_buffer(status, _MODE_OFFSET).value = 0o600
        _LIBC.shmctl(segment_id, IPC_SET, status)


def is_allowed(size: int) -> bool:
    """Whether a segment of that size can be made. It takes no memory, as it is never touched."""
    segment_id = _LIBC.shmget(IPC_PRIVATE, ctypes.c_size_t(size), 0o600 | SHM_NORESERVE)
    return bool(segment_id >= 0 and _LIBC.shmctl(segment_id, IPC_RMID, None) == 0)
