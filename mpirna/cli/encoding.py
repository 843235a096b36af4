"""Names and paths may be in any alphabet, even where the locale is ASCII, as on many compute nodes."""

import locale
import os
import sys
from contextlib import suppress


def use_utf_8() -> None:
    """Make this process and its tools use UTF-8. It may start the process again, so call it before anything else."""
    is_ascii = sys.getfilesystemencoding() == "ascii"
    # Python mostly turns to UTF-8 by itself in such a locale, but Java does not.
    if is_ascii or sys.flags.utf8_mode:
        with suppress(locale.Error):
            os.environ["LC_ALL"] = locale.setlocale(locale.LC_CTYPE, "C.UTF-8")
    if is_ascii:
        os.environ["PYTHONUTF8"] = "1"
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
