"""Running a command's ranks from Python, and ending them when Python is interrupted."""

import ctypes
import re
import shlex
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile

import psutil

from mpirna.cli.failure import ERROR_PREFIX
from mpirna.errors import MpirnaError, UsageError
from mpirna.parallel.environment import launched_ranks

_PR_SET_PDEATHSIG = 1
"""This is the constant of <sys/prctl.h> for the signal that a process gets when its parent ends."""
_CLEAN_UP_SECONDS = 60
_LAST_LINES = 50
_FROM_LAUNCHER = re.compile(r"-{20}|={20}|srun: ")
"""How a launcher begins what it adds after a rank has failed."""


def command_error(message: str, exit_status: int) -> MpirnaError:
    error = MpirnaError(message)
    error.exit_status = exit_status
    return error


def run_ranks(words: Sequence[str], ranks: int, launcher: str | Sequence[str]) -> None:
    """Run mpirna with these words, and show its progress. If it fails, raise MpirnaError with its message."""
    if launched_ranks() > 1:
        raise UsageError("this Python is one of several MPI processes. Start it alone, and give ranks=N instead.")
    # -P keeps a folder called mpirna in the working directory from being taken for the package.
    command = [sys.executable, "-P", "-m", "mpirna", *words]
    if ranks > 1:
        launcher_words = shlex.split(launcher) if isinstance(launcher, str) else launcher
        command = [*launcher_words, "-n", str(ranks), *command]
    with _started(command) as job:
        assert job.stdout
        try:
            last_lines, message = _show_progress(job.stdout)
            status = job.wait()
        except BaseException:
            _stop(job)
            raise
    if status:
        ending = f"{command[0]} ended with the status {status}. Its last lines were:\n{last_lines}"
        raise command_error(message or ending, status)


def _started(command: Sequence[str]) -> "subprocess.Popen[str]":
    """Start the job in a session of its own, so that it gets an interrupt only once, and that from us.

    If Python is killed, as a notebook's kernel is at a restart, the kernel of the system tells the job to end.
    """
    end_with_parent = partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, int(signal.SIGTERM))
    try:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
            preexec_fn=end_with_parent,
        )
    except OSError as error:
        raise UsageError(f"{command[0]}: {error.strerror}. Put MPI on PATH, or name another launcher.") from error


def _show_progress(output: Iterable[str]) -> tuple[str, str]:
    """Print the job's lines up to any error. Return the last of those lines, and the error's message or nothing."""
    last_lines = deque[str](maxlen=_LAST_LINES)
    lines = iter(output)
    for line in lines:
        if line.startswith(ERROR_PREFIX):
            # All is read, since the job could not end with a full pipe.
            rest = list(lines)
            further_lines = takewhile(lambda later: not _FROM_LAUNCHER.match(later), rest)
            return "", "".join([line.removeprefix(ERROR_PREFIX), *further_lines]).strip()
        print(line, end="", flush=True)
        last_lines.append(line)
    return "".join(last_lines).strip(), ""


def _stop(job: "subprocess.Popen[str]") -> None:
    """End the job, and wait until all its processes on this machine have cleaned up and gone."""
    processes: list[psutil.Process] = []
    with suppress(psutil.NoSuchProcess):
        processes = psutil.Process(job.pid).children(recursive=True)
    job.terminate()
    try:
        job.communicate(timeout=_CLEAN_UP_SECONDS)
    except subprocess.TimeoutExpired:
        job.kill()
    psutil.wait_procs(processes, _CLEAN_UP_SECONDS)
