"""A mock of NFS without locks, for every Python that has this folder in PYTHONPATH.

Under $MOCK_NFS/mount, a node remembers that a name is missing until it opens or lists the name's folder, or makes the
name itself. Nodes are those of `ranks_per_node` in MPIRNA_LIMITS. Look-ups by other programs are not seen.
"""

import builtins
import errno
import fcntl
import hashlib
import io
import json
import os
from contextlib import suppress

_stat, _listdir, _mkdir, _rmdir = os.stat, os.listdir, os.mkdir, os.rmdir
_ranks_per_node = json.loads(os.environ.get("MPIRNA_LIMITS", "{}")).get("ranks_per_node", 1)
_node = os.environ.setdefault("MOCK_NFS_NODE", str(int(os.environ.get("OMPI_COMM_WORLD_RANK", 0)) // _ranks_per_node))
MOUNT, MEMORY = f"{os.environ['MOCK_NFS']}/mount", f"{os.environ['MOCK_NFS']}/node{_node}"
os.makedirs(MEMORY, exist_ok=True)


def _digest(path):
    return hashlib.md5(os.fsencode(path)).hexdigest()


def _entry(path):
    return f"{MEMORY}/{_digest(os.path.dirname(path))}-{_digest(path)}"


def _exists(path):
    with suppress(OSError):
        return _stat(path, follow_symlinks=False)
    return None


def _steps(path):
    """The names that are looked up on the way, as paths."""
    path = "" if isinstance(path, int) else os.path.abspath(os.fsdecode(path))
    names = path.removeprefix(MOUNT).split("/") if path.startswith(f"{MOUNT}/") else []
    return [MOUNT + "/".join(names[: end + 1]) for end in range(1, len(names))]


def _look_up(steps):
    for step in steps:
        if not _exists(step):
            with suppress(FileExistsError):
                _mkdir(_entry(step))
        if _exists(_entry(step)):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), steps[-1])


def _forget(entry):
    with suppress(FileNotFoundError):
        _rmdir(entry)


def _patched(function, what):
    def call(path=".", *more, **named):
        action = what(*more, **named) if callable(what) else what
        steps = _steps(more[0] if action == "rename" else path)
        if action in ("make", "rename"):
            _look_up(steps[:-1])
            for step in steps[-1:]:
                _forget(_entry(step))
        else:
            _look_up(steps)
        if action == "open" and not isinstance(path, int):
            folder = _digest(os.path.abspath(path))
            for entry in (entry for entry in _listdir(MEMORY) if entry.startswith(folder)):
                _forget(f"{MEMORY}/{entry}")
        return function(path, *more, **named)

    return call


def _no_locks(*_):
    raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))


for _action, _names in {"look": "stat lstat unlink", "open": "listdir scandir", "make": "mkdir"}.items():
    for _name in _names.split():
        setattr(os, _name, _patched(getattr(os, _name), _action))
os.rename, os.replace = _patched(os.rename, "rename"), _patched(os.replace, "rename")
os.open = _patched(os.open, lambda flags, *_, **__: "make" if flags & os.O_CREAT else "open")
builtins.open = io.open = _patched(io.open, lambda mode="r", *_, **__: "look" if "r" in mode else "make")
fcntl.flock = fcntl.lockf = _no_locks
