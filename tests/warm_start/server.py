"""Import mpirna, and run it in a fork for each client that connects."""

import gc
import importlib
import marshal
import os
import select
import signal
import socket
import sys
import tempfile
import traceback
from contextlib import suppress

import mpi4py

from mpirna.cli.main import run

PRELOADED = ["anndata", "scipy.io", "scipy.stats"]
PRELOADED += [f"mpirna.{layer}.{command}" for layer in ("cli", "commands") for command in ("call", "count", "index")]


def preload():
    """MPI cannot be shared with a fork. Each starts it where a real rank does, just before it makes its World."""
    mpi4py.rc.initialize = False
    for name in PRELOADED:
        importlib.import_module(name)
    from mpi4py import MPI

    from mpirna.parallel.world import World

    make_world = World.__init__

    def start_mpi_and_make_world(*arguments):
        MPI.Init_thread()
        make_world(*arguments)

    World.__init__ = start_mpi_and_make_world
    # The collector would otherwise touch, and so copy, every page in every fork.
    gc.freeze()


def take_over(connection):
    """Become what the client is."""
    _, streams, _, _ = socket.recv_fds(connection, 1, 3)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    arguments, variables, folder = marshal.load(connection.makefile("rb"))
    sys.argv = ["mpirna", *arguments]
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(folder)
    tempfile.tempdir = None


def run_as_rank(connection):
    """Run the command, and end this fork with its exit status."""
    from mpi4py import MPI

    status = 1
    try:
        take_over(connection)
        run()
        if MPI.Is_initialized():
            MPI.Finalize()
        status = 0
    except SystemExit as request:
        status = request.code or 0
    except BaseException:
        traceback.print_exc()
    sys.stdout.flush()
    os._exit(status)


def watch_rank(connection):
    """Fork the rank, and tell the client how it has ended. Kill it if the client ends first."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    rank = os.fork()
    if rank == 0:
        run_as_rank(connection)
    poller = select.poll()
    poller.register(os.pidfd_open(rank), select.POLLIN)
    poller.register(connection, select.POLLRDHUP)
    poller.poll()
    # This does nothing to a rank that has ended.
    os.kill(rank, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(rank, 0)[1])
    with suppress(BrokenPipeError):
        # As in a shell, a signal gives 128 plus its number.
        connection.sendall(bytes([status if status >= 0 else 128 - status]))


def main():
    listener = socket.socket(fileno=int(sys.argv[1]))
    preload()
    # With this, ended forks need no waiting for.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        with connection:
            if os.fork() == 0:
                listener.close()
                watch_rank(connection)
                os._exit(0)


if __name__ == "__main__":
    main()
