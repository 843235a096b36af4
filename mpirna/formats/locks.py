"""File locks, which a cluster's file systems may lack."""

import errno
import fcntl

NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def try_lock(fd: int) -> bool:
    """Try to lock a file, and tell whether this process has the lock or the file system has no locks.

    Use it only for locks that merely save work, since without locks every process goes on.
    """
    try:
        fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise
    return True
