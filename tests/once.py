"""Work that tests share, also between pytest's workers."""

import fcntl
import hashlib
import shutil


def made_once(folder, fill):
    """`fill(folder)` runs in one process. Others wait for it, and do it again if it failed."""
    done = folder.with_name(f"{folder.name}.done")
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            done.touch()
    return folder


def name_for(kind, *key):
    return f"{kind}-{hashlib.sha256(repr(key).encode()).hexdigest()[:10]}"
