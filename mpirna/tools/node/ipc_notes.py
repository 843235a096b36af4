"""Notes in System V shared memory, which last as long as STAR's segments do: a job's private /tmp does not.

A note's writer stays attached to it, so one that nobody is attached to is of a process that has died.
"""

import ctypes
from collections.abc import Iterator

from mpirna.tools.node.shared_memory import IPC_PRIVATE, IPC_RMID, unused_ids

NOTE_BYTES = 65_521
"""An odd size, so that other programs' segments are not even looked into."""
_MARK = b"mpirna note\n"
_SHM_RDONLY = 0o10000
_LIBC = ctypes.CDLL(None)
_LIBC.shmat.restype = ctypes.c_ssize_t


class Note:
    """It does nothing where shared memory is not allowed."""

    def __init__(self) -> None:
        self._id = _LIBC.shmget(IPC_PRIVATE, ctypes.c_size_t(NOTE_BYTES), 0o600)
        self._address = _LIBC.shmat(self._id, None, 0)

    def write(self, text: bytes) -> None:
        if self._address != -1 and len(content := _MARK + text + b"\0") <= NOTE_BYTES:
            ctypes.memmove(self._address, content, len(content))

    def remove(self) -> None:
        _LIBC.shmctl(self._id, IPC_RMID, None)


def take_abandoned_notes() -> Iterator[bytes]:
    """This user's. Each is removed when the next is asked for."""
    for segment in unused_ids(NOTE_BYTES):
        if (address := _LIBC.shmat(segment, None, _SHM_RDONLY)) == -1:
            continue
        content = ctypes.string_at(address, NOTE_BYTES).partition(b"\0")[0]
        _LIBC.shmdt(ctypes.c_void_p(address))
        # A writer that had not attached itself yet may have done so since.
        if content.startswith(_MARK) and segment in unused_ids(NOTE_BYTES):
            yield content.removeprefix(_MARK)
            _LIBC.shmctl(segment, IPC_RMID, None)
