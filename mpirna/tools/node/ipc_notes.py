"""Notes in System V shared memory, which last as long as STAR's segments do: a job's private /tmp does not.

A note's writer stays attached to it, so a note that nobody is attached to was left by a process that has died.
"""

import ctypes
from collections.abc import Iterator

from mpirna.tools.node.shared_memory import IPC_PRIVATE, IPC_RMID, unused_ids

NOTE_BYTES = 65_521
"""The size of a note. It is an unusual one, so that other programs' segments are not even looked into."""
_MARK = b"mpirna note\n"
_SHM_RDONLY = 0o10000
_ATTACH_FAILED = -1
_LIBC = ctypes.CDLL(None)
_LIBC.shmat.restype = ctypes.c_ssize_t


class Note:
    """A short text in a shared memory segment. It does nothing where shared memory is not allowed."""

    def __init__(self) -> None:
        self._id = _LIBC.shmget(IPC_PRIVATE, ctypes.c_size_t(NOTE_BYTES), 0o600)
        self._address = _LIBC.shmat(self._id, None, 0)

    def write(self, text: bytes) -> None:
        """Replace the note's text. A text that does not fit is ignored."""
        if self._address == _ATTACH_FAILED:
            return
        content = _MARK + text + b"\0"
        if len(content) <= NOTE_BYTES:
            ctypes.memmove(self._address, content, len(content))

    def remove(self) -> None:
        _LIBC.shmctl(self._id, IPC_RMID, None)


def take_abandoned_notes() -> Iterator[bytes]:
    """Yield the text of each of this user's notes whose writer has died. Each is removed when the next is asked for."""
    for segment in unused_ids(NOTE_BYTES):
        address = _LIBC.shmat(segment, None, _SHM_RDONLY)
        if address == _ATTACH_FAILED:
            continue
        content = ctypes.string_at(address, NOTE_BYTES).partition(b"\0")[0]
        _LIBC.shmdt(ctypes.c_void_p(address))
        # A writer that had not attached itself yet may have done so since.
        if content.startswith(_MARK) and segment in unused_ids(NOTE_BYTES):
            yield content.removeprefix(_MARK)
            _LIBC.shmctl(segment, IPC_RMID, None)
