"""File locks, which a cluster's file systems may lack."""

import errno
import fcntl

NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def may_go_on(fd: int) -> bool:
    """Whether this process now has the lock, or there are no locks. So it is for locks that only save work."""
    try:
        fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise
    return True
