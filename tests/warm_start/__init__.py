"""Running mpirna in a fork of a process that has imported it already.

Importing takes most of a small run's time. A rank is still a process of its own, with real MPI and real tools:

1. Each of pytest's workers starts `server.py` twice. The two differ in their seeds for hashing, as real ranks do.
2. A test, or its mpirun, starts `client.py` in place of bin/mpirna. The client sends its arguments, environment,
   folder and standard streams to one of the servers.
3. The server forks a watcher, which forks the rank. The rank takes over all that the client sent, and runs the command.
4. The watcher sends the rank's exit status, with which the client exits. If the client dies first, it kills the rank.

Tests that send signals, change how Python starts or run on other hosts start bin/mpirna itself.
"""

import atexit
import shutil
import socket
import subprocess
import sys
import tempfile
from functools import cache
from itertools import count
from pathlib import Path

_FOLDER = Path(__file__).parent
_SERVER_COUNT = 2
_runs = count()


def program():
    """The words that stand for bin/mpirna. The servers take turns at the first rank, so that reruns differ too."""
    addresses = [address for address, _ in _servers()]
    turn = next(_runs) % len(addresses)
    return [sys.executable, "-I", "-S", str(_FOLDER / "client.py"), ",".join(addresses[turn:] + addresses[:turn])]


@cache
def _servers():
    """Each server's address and process. A server ends when its standard input closes, as it does with this process."""
    # Only this user can enter the folder, and so have commands run.
    folder = tempfile.mkdtemp(prefix="warm-start-")
    atexit.register(shutil.rmtree, folder)
    servers = []
    for number in range(_SERVER_COUNT):
        address = f"{folder}/{number}"
        with socket.create_server(address, family=socket.AF_UNIX) as listener:
            command = [sys.executable, "-P", _FOLDER / "server.py", str(listener.fileno())]
            servers.append((address, subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()])))
    return servers
