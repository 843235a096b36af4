"""The one way to run a tool: through a small process that also cleans up when this rank dies."""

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
"""A word of a command. An integer stands for the path of that one of the command's input pipes."""
Wait = Callable[[Callable[[], object]], None]

Waiting = Iterator[Callable[[], object]]
"""Work that yields each condition that it has to wait for."""
LOG_TAIL_LINES = 12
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
    def __init__(self, name: str, status_pipe: int, log: Path, check_room: Callable[[], None]) -> None:
        self.name, self._status_pipe, self._log, self._check_room = name, status_pipe, log, check_room
        self._log_start = log.stat().st_size
        self._status: int | None = None

    def has_ended(self) -> bool:
        """Well or badly."""
        return self._status is not None or is_readable(self._status_pipe)

    def has_finished(self) -> bool:
        """Whether it has ended. Raises if it ended badly."""
        if self._status is None and is_readable(self._status_pipe):
            self._status = int(os.read(self._status_pipe, 16) or -signal.SIGKILL)
            os.close(self._status_pipe)
            self._check_room()
        if self._status:
            how = f"exit status {self._status}" if self._status > 0 else signal.Signals(-self._status).name
            raise self.failure(f"{self.name} failed ({how})")
        return self._status is not None

    @property
    def has_failed(self) -> bool:
        return bool(self._status)

    def begin_task(self, name: str) -> None:
        """For a child that does one task after another: failures from now on are this task's."""
        self.name, self._log_start = name, self._log.stat().st_size

    def output(self) -> str:
        with self._log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def failure(self, summary: str) -> ToolError:
        lines = [line for line in self.output().splitlines() if line.strip() and not line.startswith("\tat ")]
        tail = "".join(f"\n    {line[:400]}" for line in lines[-LOG_TAIL_LINES:])
        return ToolError(f"{summary}. Its last words:{tail}" if tail else f"{summary} without a word.")


class Launcher:
    """Make it before MPI starts. Then set `wait` to the job's way of waiting."""

    def __init__(self) -> None:
        records_folder()  # Here, where its refusal becomes a message.
        self._connection, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        environment = {name: value for name, value in os.environ.items() if not name.startswith(_MPI_PREFIXES)}
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "mpirna.tools.launcher_process", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=_TOOL_VARIABLES | environment,
                start_new_session=True,
            )
        self.wait: Wait = _sleep_until
        self.warn: Callable[[str], None] = lambda text: print(f"Warning: {text}", file=sys.stderr, flush=True)
        self.check_room: Callable[[], None] = lambda: None
        """Raises if what a program has just written may not be whole."""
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
        status, status_writer = os.pipe()
        log_fd = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        child = Child(name, status, log, self.check_room)
        fds = [status_writer, os.open(os.devnull, os.O_RDONLY) if stdin is None else stdin]
        fds += [os.dup(log_fd) if stdout is None else stdout, log_fd, *inputs]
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
        """`work` runs a program, and can be done again."""
        try:
            return work()
        except ToolError as error:
            self.warn_of_retry(error)
        return work()

    def on_the_side(self, start: Callable[[], Child]) -> Waiting:
        """As `with_retry`, but it yields what it waits for."""
        yield (child := start()).has_ended
        try:
            child.has_finished()
        except ToolError as error:
            self.warn_of_retry(error)
            yield start().has_finished

    def warn_of_retry(self, error: object) -> None:
        self.warn(f"{without_secrets(str(error)).partition('. Its last words')[0].removesuffix('.')}. Trying once more")

    def ask(self, name: str, command: Sequence[Word]) -> str:
        """What a short command prints."""
        with tempfile.NamedTemporaryFile(prefix="mpirna-") as log:
            return self.run(name, command, Path(log.name))

    def remove_at_exit(self, folder: Path) -> None:
        self._folders.append(str(folder))
        self._send({"folders": self._folders})

    def guard_segments(self, keys: Sequence[int]) -> None:
        """These shared memory segments are removed when the rank ends. Name them again once they exist."""
        ids = {segment.key: segment.id for segment in shared_memory.segments()}
        self._segments |= {key: ids.get(key) for key in keys}
        self._send({"segments": self._segments})

    def release_segments(self, keys: Sequence[int]) -> None:
        self._segments = {key: known for key, known in self._segments.items() if key not in keys}
        self._send({"segments": self._segments})

    def close(self) -> None:
        """End all children, and remove the segments and folders."""
        self._connection.close()
        if self.process.wait():
            list(clean_up_after_killed_jobs())

    def _send(self, request: dict[str, object], fds: Sequence[int] = ()) -> None:
        try:
            socket.send_fds(self._connection, [json.dumps(request, default=str).encode()], fds)
        except ConnectionError as error:
            raise KeyboardInterrupt from error  # Only a signal ends the launcher before its rank.


def is_readable(fd: int) -> bool:
    poller = select.poll()
    poller.register(fd, select.POLLIN)
    return bool(poller.poll(0))


def _sleep_until(condition: Callable[[], object]) -> None:
    while not condition():
        time.sleep(0.01)
