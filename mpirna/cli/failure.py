"""From an exception to what the user reads, and to the exit status."""

import traceback

from mpirna.errors import MpirnaError
from mpirna.formats.remote.secrets import without_secrets

ERROR_PREFIX = "mpirna: error: "
INTERRUPTED = 130
"""The exit status that shells give for Ctrl-C."""
_S3_PACKAGES = ("botocore", "aiohttp", "s3fs")


def describe(error: BaseException, debug: bool) -> tuple[int, str]:
    """Return the exit status and the message for an error. With `debug`, the message starts with the traceback."""
    status = 1
    if isinstance(error, MpirnaError):
        status = error.exit_status
        message = str(error)
    elif isinstance(error, KeyboardInterrupt):
        status = INTERRUPTED
        message = "interrupted."
    elif isinstance(error, OSError) and error.strerror:
        message = f"{error.filename or 'a file in --scratch or --out'}: {error.strerror}."
    elif any(type(cause).__module__.startswith(_S3_PACKAGES) for cause in (error, error.__cause__)):
        message = f"S3: {error}. Check the bucket, the credentials and the network."
    else:
        message = f"a fault in mpirna ({error!r}). Run again with --debug, and report what it prints."
    details = "".join(traceback.format_exception(error)) if debug else ""
    # argparse and the tools repeat the words that they were given, which may hold a password or a token.
    return status, without_secrets(f"{details}{ERROR_PREFIX}{message}")
