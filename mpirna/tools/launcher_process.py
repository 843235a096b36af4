"""The process that starts a rank's children, and cleans up after the rank however that ends.

It starts before MPI does, because forking a process that has registered InfiniBand memory is unsafe.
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

LONGEST_MESSAGE = 1 << 18
CANNOT_START = 127


class Supervisor:
    def __init__(self) -> None:
        self.children: list[subprocess.Popen[bytes]] = []
        self.record, self.file = Record(), RecordFile()

    def serve(self, connection: socket.socket) -> None:
        while True:
            message, fds, _, _ = socket.recv_fds(connection, LONGEST_MESSAGE, 16)
            if not message:
                return
            request = json.loads(message)
            if "command" in request:
                self.start(request, *fds)
            else:
                self.record = replace(self.record, **request)
            self.file.write(self.record)

    def start(self, request: dict[str, Any], status: int, stdin: int, stdout: int, log: int, *inputs: int) -> None:
        """An integer in the command stands for that one of `inputs`. The exit status is written to `status`."""
        command = [f"/dev/fd/{inputs[word]}" if isinstance(word, int) else word for word in request["command"]]
        own_cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, request["cores"] or own_cores)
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
            self.children = [child, *(other for other in self.children if other.returncode is None)]
            self.record.children = {str(own.pid): start_time_of(own.pid) for own in self.children}
            threading.Thread(target=lambda: _report(status, _end_of(child)), daemon=True).start()
        os.sched_setaffinity(0, own_cores)
        for fd in (stdin, stdout, log, *inputs):
            os.close(fd)

    def clean_up(self) -> None:
        for child in self.children:
            if child.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.wait()
        list(self.record.remove_all())
        self.file.remove()


def _end_of(child: subprocess.Popen[bytes]) -> int:
    """A wrapper that is killed would leave its program running."""
    with suppress(ChildProcessError, ProcessLookupError):
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        os.killpg(child.pid, signal.SIGKILL)
    return child.wait()


def _report(status: int, code: int) -> None:
    with suppress(BrokenPipeError):
        os.write(status, str(code).encode())
    os.close(status)


def main() -> None:
    supervisor, connection = Supervisor(), socket.socket(fileno=int(sys.argv[1]))
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1):
        signal.signal(number, lambda *_: connection.shutdown(socket.SHUT_RD))
    try:
        with suppress(ConnectionResetError):
            supervisor.serve(connection)
    finally:
        supervisor.clean_up()


if __name__ == "__main__":
    main()
