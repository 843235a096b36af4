"""The one way to run a tool: through a small process that also cleans up when this rank dies.

The protocol between a rank's `Launcher` and that process, whose code is in `launcher_process`:

1. The rank starts the process before MPI starts, and keeps one end of a socket to it. Each request on the socket is
   one JSON object. Nothing comes back on it.
2. To start a program, the rank sends the command with these file descriptors, in order: the writing end of a status
   pipe, standard input, standard output, the log, and any input pipes. It then closes its copies of them.
3. The process starts the program in a new process group. When the program ends, the process kills what is left of
   the group, and writes the exit status to the status pipe. A signal is written as its negative number.
4. The rank polls the status pipe through a `Child`. A pipe that closes without a status means that the process has
   died, which is reported as SIGKILL.
5. To have folders or shared memory segments removed at its end, the rank sends the full list of either. After every
   request the process saves its record of programs, folders and segments (see `node.leftovers`).
6. When the socket closes, because the rank has closed it or has died, the process kills the programs that still run.
   It removes the segments, the folders and the record, and exits. A signal to stop has the same effect.
7. If the process is itself killed outright, its record stays. The rank cleans up by it in `Launcher.close`, or else
   the next job on the node does.
"""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from mpirna.errors import MpirnaError
from mpirna.formats.remote.secrets import without_secrets
from mpirna.tools.node import shared_memory
from mpirna.tools.node.leftovers import clean_up_after_killed_jobs, records_folder

T = TypeVar("T")
Word = str | Path | int
"""A word of a command. An integer n stands for the path of the command's input pipe number n."""
Wait = Callable[[Callable[[], object]], None]
"""A function that waits until a condition holds."""

Waiting = Iterator[Callable[[], object]]
"""Work that yields each condition that it has to wait for."""
LOG_TAIL_LINES = 12
_MAX_QUOTED_LINE_LENGTH = 400
_MAX_STATUS_BYTES = 16
_POLL_SECONDS = 0.01
_MPI_PREFIXES = ("OMPI_", "PMIX_", "PMI_", "HYDRA_", "I_MPI_")
_TOOL_VARIABLES = {
    # Google's client library, inside GATK, would otherwise look for a cloud metadata server.
    "NO_GCE_CHECK": "true",
    # With huge pages STAR spends less time on faulting in its copy of the index.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}


class ToolError(MpirnaError):
    """A program ended badly."""


class Child:
    """A program that the launcher has started."""

    def __init__(self, name: str, status_pipe: int, log: Path, check_room: Callable[[], None]) -> None:
        self.name = name
        self._status_pipe = status_pipe
        self._log = log
        self._check_room = check_room
        self._log_start = log.stat().st_size
        self._status: int | None = None

    def has_ended(self) -> bool:
        """Tell whether the program has ended, well or badly."""
        return self._status is not None or is_readable(self._status_pipe)

    def has_finished(self) -> bool:
        """Tell whether the program has ended well. Raise ToolError if it has ended badly."""
        if self._status is None and is_readable(self._status_pipe):
            reported = os.read(self._status_pipe, _MAX_STATUS_BYTES)
            self._status = int(reported or -signal.SIGKILL)
            os.close(self._status_pipe)
            self._check_room()
        if self._status:
            cause = f"exit status {self._status}" if self._status > 0 else signal.Signals(-self._status).name
            raise self.failure(f"{self.name} failed ({cause})")
        return self._status is not None

    @property
    def has_failed(self) -> bool:
        """Whether `has_finished` has found that the program ended badly."""
        return bool(self._status)

    def begin_task(self, name: str) -> None:
        """Count later output and failures as this task's. This is for a program that does one task after another."""
        self._log_start = self._log.stat().st_size
        self.name = name

    def output(self) -> str:
        """Return what has been written to the log since the program, or its current task, began."""
        with self._log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def failure(self, summary: str) -> ToolError:
        """Return an error that quotes the last lines of output, leaving out the frames of Java's stack traces."""
        lines = [line for line in self.output().splitlines() if line.strip() and not line.startswith("\tat ")]
        tail = "".join(f"\n    {line[:_MAX_QUOTED_LINE_LENGTH]}" for line in lines[-LOG_TAIL_LINES:])
        return ToolError(f"{summary}. Its last words:{tail}" if tail else f"{summary} without a word.")


class Launcher:
    """A rank's means of starting programs. Make it before MPI starts, and then set `wait` to the job's way to wait."""

    def __init__(self) -> None:
        # An unsafe folder is refused here, where the error becomes a message, and not in the other process.
        records_folder()
        self._connection, other_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        environment = {name: value for name, value in os.environ.items() if not name.startswith(_MPI_PREFIXES)}
        with other_end:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "mpirna.tools.launcher_process", str(other_end.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[other_end.fileno()],
                env=_TOOL_VARIABLES | environment,
                start_new_session=True,
            )
        self.wait: Wait = _sleep_until
        self.warn: Callable[[str], None] = lambda text: print(f"Warning: {text}", file=sys.stderr, flush=True)
        self.check_room: Callable[[], None] = lambda: None
        """A function that raises an error if what a program has just written may not be whole."""
        self.last_start = time.monotonic()
        self._folders: list[str] = []
        self._segments: dict[int, int | None] = {}

    def start(
        self,
        name: str,
        command: Sequence[Word],
        log: Path,
        *,
        cwd: Path | None = None,
        stdin: int | None = None,
        stdout: int | None = None,
        inputs: Sequence[int] = (),
        cores: Collection[int] = (),
        variables: Mapping[str, str] | None = None,
    ) -> Child:
        """Start a program whose messages are appended to `log`. The descriptors given are closed here."""
        status_reader, status_writer = os.pipe()
        log_fd = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        child = Child(name, status_reader, log, self.check_room)
        stdin_fd = os.open(os.devnull, os.O_RDONLY) if stdin is None else stdin
        stdout_fd = os.dup(log_fd) if stdout is None else stdout
        fds = [status_writer, stdin_fd, stdout_fd, log_fd, *inputs]
        self._send({"command": command, "cwd": cwd, "cores": sorted(cores), "variables": variables or {}}, fds)
        for fd in fds:
            os.close(fd)
        self.last_start = time.monotonic()
        return child

    def run(
        self, name: str, command: Sequence[Word], log: Path, *, cwd: Path | None = None, cores: Collection[int] = ()
    ) -> str:
        """Run a program to its end, and return what it printed."""
        child = self.start(name, command, log, cwd=cwd, cores=cores)
        self.wait(child.has_finished)
        return child.output()

    def with_retry(self, work: Callable[[], T]) -> T:
        """Return the result of `work`, which runs a program. If that fails, warn and do `work` once more."""
        try:
            return work()
        except ToolError as error:
            self.warn_of_retry(error)
        return work()

    def on_the_side(self, start: Callable[[], Child]) -> Waiting:
        """Start a program, and yield the conditions to wait for. If it fails, warn and start it once more."""
        child = start()
        yield child.has_ended
        try:
            child.has_finished()
        except ToolError as error:
            self.warn_of_retry(error)
            yield start().has_finished

    def warn_of_retry(self, error: object) -> None:
        """Warn that a program is tried again, with the error's summary but not the output that it quotes."""
        message = without_secrets(str(error))
        summary = message.partition(". Its last words")[0].removesuffix(".")
        self.warn(f"{summary}. Trying once more")

    def ask(self, name: str, command: Sequence[Word]) -> str:
        """Run a short command, and return what it printed. No log is kept."""
        with tempfile.NamedTemporaryFile(prefix="mpirna-") as log:
            return self.run(name, command, Path(log.name))

    def remove_at_exit(self, folder: Path) -> None:
        self._folders.append(str(folder))
        self._send({"folders": self._folders})

    def guard_segments(self, keys: Sequence[int]) -> None:
        """Have the shared memory segments with these keys removed when the rank ends.

        Call it again once they exist, so that their ids are recorded too.
        """
        ids = {segment.key: segment.id for segment in shared_memory.segments()}
        self._segments |= {key: ids.get(key) for key in keys}
        self._send({"segments": self._segments})

    def release_segments(self, keys: Sequence[int]) -> None:
        """Undo `guard_segments` for these keys."""
        self._segments = {key: segment_id for key, segment_id in self._segments.items() if key not in keys}
        self._send({"segments": self._segments})

    def close(self) -> None:
        """End all children, and remove the segments and folders."""
        self._connection.close()
        exit_status = self.process.wait()
        if exit_status:
            # The process did not finish its clean-up. The generator does that as it is exhausted.
            list(clean_up_after_killed_jobs())

    def _send(self, request: dict[str, object], fds: Sequence[int] = ()) -> None:
        try:
            socket.send_fds(self._connection, [json.dumps(request, default=str).encode()], fds)
        except ConnectionError as error:
            # Only a signal ends the launcher before its rank.
            raise KeyboardInterrupt from error


def is_readable(fd: int) -> bool:
    """Tell whether a read would return at once, with data or at the end of the file."""
    poller = select.poll()
    poller.register(fd, select.POLLIN)
    return bool(poller.poll(0))


def _sleep_until(condition: Callable[[], object]) -> None:
    while not condition():
        time.sleep(_POLL_SECONDS)
