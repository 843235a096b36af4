"""A System V segment of our own, as an array."""

import ctypes
import mmap
import os

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.tools.node.shared_memory import IPC_CREAT, IPC_EXCL, SHM_NORESERVE

HUGE_PAGE = 2 << 20
_SHM_REMAP, _MADV_COLLAPSE = 0o40000, 25
_LIBC = ctypes.CDLL(None, use_errno=True)
_LIBC.shmat.restype = _LIBC.mmap.restype = ctypes.c_ssize_t


def create(key: int, size: int) -> int:
    """Its id. Only this user can read it, and only the pages that are touched take memory."""
    return _checked(_LIBC.shmget(key, ctypes.c_size_t(size), IPC_CREAT | IPC_EXCL | SHM_NORESERVE | 0o600), size)


class Attached:
    def __init__(self, segment_id: int, size: int) -> None:
        """At the start of a huge page, which the kernel does not choose by itself."""
        self._span = ctypes.c_size_t(size + HUGE_PAGE)
        self._reserved = _checked(_LIBC.mmap(None, self._span, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0), size)
        start = self._reserved + -self._reserved % HUGE_PAGE
        _checked(_LIBC.shmat(segment_id, ctypes.c_void_p(start), _SHM_REMAP), size)
        self.memory = np.frombuffer(memoryview((ctypes.c_uint8 * size).from_address(start)), np.uint8)

    def use_huge_pages(self, start: int, stop: int) -> None:
        """Best before they are written. Linux allows it from 6.1 on, and only where a page has been touched."""
        pages = self.memory[start:stop]
        pages[::HUGE_PAGE].max()
        _LIBC.madvise(ctypes.c_void_p(pages.ctypes.data), ctypes.c_size_t(len(pages)), _MADV_COLLAPSE)

    def detach(self) -> None:
        """No view of `memory` may be used afterwards."""
        del self.memory
        _LIBC.munmap(ctypes.c_void_p(self._reserved), self._span)


def _checked(result: int, size: int) -> int:
    if result == -1:
        raise MpirnaError(
            f"The index cannot get {size / 2**30:.1f} GiB of shared memory ({os.strerror(ctypes.get_errno())}). "
            "Raise 'ulimit -v' and the kernel's shmmax and shmall, or use --insertion star."
        )
    return result
