"""The errors that users see."""


class MpirnaError(Exception):
    """Bad input or a failed tool. The message names the file, the place and the fix."""

    exit_status = 1


class UsageError(MpirnaError):
    """A command line that cannot be right, whatever the files hold."""

    exit_status = 2
