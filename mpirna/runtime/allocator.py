"""How the C library treats the memory that a rank frees. Only the GNU C library has these functions."""

import ctypes
from contextlib import suppress

_REUSED_BYTES = 32 << 20
# These constants are those of <malloc.h>.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def reuse_freed_memory() -> None:
    """Have the C library keep the memory of a freed chunk for the next.

    By default it hands that back to the kernel, and the page faults then take a third of a reader's time.
    """
    with suppress(AttributeError):
        for setting in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, _REUSED_BYTES)


def release_freed_memory() -> None:
    """Hand back all that is kept. The next kind of work has arrays of other sizes, and would add its own to it."""
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
