"""The process that starts a rank's children, and cleans up after the rank however that ends.

It starts before MPI does, because forking a process that has registered InfiniBand memory is unsafe. The protocol
between it and the rank is written out in `mpirna.tools.launcher`.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mpirna.tools.node.leftovers import Record, RecordFile, start_time_of

MAX_MESSAGE_BYTES = 1 << 18
_MAX_FDS_PER_MESSAGE = 16
CANNOT_START = 127
"""The exit status that is reported for a program that could not be started, as in a shell."""


class Supervisor:
    """The programs that a rank has asked for, and the record of all that must be removed when the rank ends."""

    def __init__(self) -> None:
        self.children: list[subprocess.Popen[bytes]] = []
        self.record = Record()
        self.file = RecordFile()

    def serve(self, connection: socket.socket) -> None:
        """Carry out the rank's requests until the connection closes."""
        while True:
            message, fds, _, _ = socket.recv_fds(connection, MAX_MESSAGE_BYTES, _MAX_FDS_PER_MESSAGE)
            if not message:
                return
            request = json.loads(message)
            if "command" in request:
                self.start(request, *fds)
            else:
                self.record = replace(self.record, **request)
            self.file.write(self.record)

    def start(self, request: dict[str, Any], status: int, stdin: int, stdout: int, log: int, *inputs: int) -> None:
        """Start a program, and a thread that writes its exit status to the pipe `status`.

        An integer in the command is an index into `inputs`, and stands for the path of that pipe.
        """
        command = [f"/dev/fd/{inputs[word]}" if isinstance(word, int) else word for word in request["command"]]
        # The child inherits its cores, so this process takes them on while it starts the child.
        original_cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, request["cores"] or original_cores)
        try:
            child = subprocess.Popen(
                command,
                stdin=stdin,
                stdout=stdout,
                stderr=log,
                pass_fds=inputs,
                cwd=request["cwd"],
                env=os.environ | request["variables"],
                process_group=0,
            )
        except OSError as error:
            os.write(log, f"{error}\n".encode())
            _report(status, CANNOT_START)
        else:
            still_running = [other for other in self.children if other.returncode is None]
            self.children = [child, *still_running]
            self.record.children = {str(process.pid): start_time_of(process.pid) for process in self.children}
            threading.Thread(target=lambda: _report(status, _wait_and_kill_group(child)), daemon=True).start()
        os.sched_setaffinity(0, original_cores)
        for fd in (stdin, stdout, log, *inputs):
            os.close(fd)

    def clean_up(self) -> None:
        """Kill the programs that still run, and remove all that the record names, and then the record itself."""
        for child in self.children:
            if child.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.wait()
        list(self.record.remove_all())
        self.file.remove()


def _wait_and_kill_group(child: subprocess.Popen[bytes]) -> int:
    """Wait for the child to end, kill the rest of its process group, and return its exit status.

    A wrapper that is killed would otherwise leave its program running.
    """
    with suppress(ChildProcessError, ProcessLookupError):
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        os.killpg(child.pid, signal.SIGKILL)
    return child.wait()


def _report(status_pipe: int, exit_status: int) -> None:
    """Write an exit status to the rank, if it still listens, and close the pipe."""
    with suppress(BrokenPipeError):
        os.write(status_pipe, str(exit_status).encode())
    os.close(status_pipe)


def main() -> None:
    supervisor = Supervisor()
    connection = socket.socket(fileno=int(sys.argv[1]))
    # These signals end `serve` just as the rank's closing of the socket does.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1):
        signal.signal(number, lambda *_: connection.shutdown(socket.SHUT_RD))
    try:
        with suppress(ConnectionResetError):
            supervisor.serve(connection)
    finally:
        supervisor.clean_up()


if __name__ == "__main__":
    main()
