"""The process that starts a rank's children, and cleans up after the rank however that ends.

It starts before MPI does, because forking a process that has registered InfiniBand memory is unsafe.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

from mpirna.tools import shared_memory

LONGEST_MESSAGE = 1 << 18
CANNOT_START = 127


class Supervisor:
    def __init__(self) -> None:
        self.children: list[subprocess.Popen[bytes]] = []
        self.folders: list[str] = []
        self.segment_keys: list[int] = []

    def serve(self, connection: socket.socket) -> None:
        while True:
            message, fds, _, _ = socket.recv_fds(connection, LONGEST_MESSAGE, 16)
            if not message:
                return
            request = json.loads(message)
            if "command" in request:
                self.start(request, *fds)
            self.folders = request.get("folders", self.folders)
            self.segment_keys = request.get("segment_keys", self.segment_keys)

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
                process_group=0,
            )
        except OSError as error:
            os.write(log, f"{error}\n".encode())
            _report(status, CANNOT_START)
        else:
            self.children = [child, *(other for other in self.children if other.returncode is None)]
            threading.Thread(target=lambda: _report(status, child.wait()), daemon=True).start()
        os.sched_setaffinity(0, own_cores)
        for fd in (stdin, stdout, log, *inputs):
            os.close(fd)

    def clean_up(self) -> None:
        for child in self.children:
            if child.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.wait()
        shared_memory.remove(self.segment_keys)
        for folder in self.folders:
            shutil.rmtree(folder, ignore_errors=True)


def _report(status: int, code: int) -> None:
    with suppress(BrokenPipeError):
        os.write(status, str(code).encode())
    os.close(status)


def main() -> None:
    supervisor, connection = Supervisor(), socket.socket(fileno=int(sys.argv[1]))
    signal.signal(signal.SIGTERM, lambda *_: connection.shutdown(socket.SHUT_RD))
    try:
        supervisor.serve(connection)
    finally:
        supervisor.clean_up()


if __name__ == "__main__":
    main()
