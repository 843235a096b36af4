"""System V shared memory segments, which outlive the process that made them."""

import ctypes
import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

# These constants are those of <sys/ipc.h> and <sys/shm.h>.
IPC_RMID = 0
IPC_SET = 1
IPC_STAT = 2
IPC_PRIVATE = 0
IPC_CREAT = 0o1000
IPC_EXCL = 0o2000
SHM_NORESERVE = 0o10000

# These are columns of /proc/sysvipc/shm.
_KEY = 0
_ID = 1
_PERMISSIONS = 2
_SIZE = 3
_ATTACHED = 6
_CREATOR = 9
_RESIDENT = 14

_STATUS_BYTES = 256
"""Enough room for a struct shmid_ds."""
_MODE_OFFSET = 20
"""The offset of the permissions in struct shmid_ds, after the key and four ids."""
_LIBC = ctypes.CDLL(None)


class Segment(NamedTuple):
    """A shared memory segment, with its size in bytes and the id of the user who made it."""

    key: int
    id: int
    size: int
    creator: int


def _rows() -> list[list[str]]:
    """Return the kernel's table of segments, without its header."""
    table = Path("/proc/sysvipc/shm")
    # A kernel without System V IPC lacks the table.
    if not table.exists():
        return []
    return [line.split() for line in table.read_text().splitlines()[1:]]


def segments() -> list[Segment]:
    """Return all segments on this node, whoever made them."""
    return [Segment(int(row[_KEY]), int(row[_ID]), int(row[_SIZE]), int(row[_CREATOR])) for row in _rows()]


def resident_bytes(ids: Collection[int]) -> int:
    """Return how much of the segments with these ids is in memory."""
    return sum(int(row[_RESIDENT]) for row in _rows() if int(row[_ID]) in ids)


def unused_ids(size: int) -> list[int]:
    """Return the ids of this user's private segments of that size to which no process is attached."""
    # The table has the permissions in octal digits, which are read here as a decimal number.
    wanted = {_KEY: IPC_PRIVATE, _PERMISSIONS: 600, _SIZE: size, _ATTACHED: 0, _CREATOR: os.geteuid()}
    return [int(row[_ID]) for row in _rows() if all(int(row[column]) == value for column, value in wanted.items())]


def ids_of(keys: Collection[int]) -> list[int]:
    """Return the ids of the segments that have these keys, in order."""
    return sorted(segment.id for segment in segments() if segment.key in keys)


def remove(keys: Collection[int], only_id: int | None = None) -> list[Segment]:
    """Remove this user's segments that have these keys and, if it is given, that id. Return those removed."""
    removed: list[Segment] = []
    for segment in segments():
        matches = segment.key in keys and segment.creator == os.geteuid() and only_id in (None, segment.id)
        if matches and _LIBC.shmctl(segment.id, IPC_RMID, None) == 0:
            removed.append(segment)
    return removed


def make_private(segment_id: int) -> None:
    """Allow only its owner to use a segment. STAR lets every user read and write the ones that it makes."""
    status = ctypes.create_string_buffer(_STATUS_BYTES)
    if _LIBC.shmctl(segment_id, IPC_STAT, status) == 0:
        ctypes.c_uint16.from_buffer(status, _MODE_OFFSET).value = 0o600
        _LIBC.shmctl(segment_id, IPC_SET, status)


def is_allowed(size: int) -> bool:
    """Tell whether a segment of that size can be made. The trial takes no memory, as the segment is never touched."""
    segment_id = _LIBC.shmget(IPC_PRIVATE, ctypes.c_size_t(size), 0o600 | SHM_NORESERVE)
    return bool(segment_id >= 0 and _LIBC.shmctl(segment_id, IPC_RMID, None) == 0)
