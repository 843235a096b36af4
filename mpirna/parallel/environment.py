"""The MPI launcher that started this process. None of it needs MPI to be started."""

import os
import signal
from contextlib import suppress
from pathlib import Path

RECEIPT = "MPIRNA_RECEIPT"
"""The environment variable that names a file on one node, in which the ranks there confirm their success."""
_OPEN_MPI_LAUNCHERS = ("mpirun", "mpiexec", "orterun", "orted", "prterun", "prted")
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")


def launched_ranks() -> int:
    """Return how many copies of this program the launcher started, or 1 without a launcher."""
    for name in _SIZE_VARIABLES:
        if name in os.environ:
            return int(os.environ[name])
    return 1


def is_launched() -> bool:
    """Tell whether an MPI launcher started this process."""
    return any(name in os.environ for name in _SIZE_VARIABLES)


def confirm_success() -> None:
    """Write to the receipt file, if there is one on this node."""
    with suppress(KeyError, OSError), open(os.environ[RECEIPT], "r+") as receipt:
        receipt.write("done")


def kill_open_mpi_launcher() -> None:
    """Kill this rank's parent if it is Open MPI's mpirun or daemon. Any other parent is left alone."""
    with suppress(OSError):
        parent = os.getppid()
        if Path(f"/proc/{parent}/comm").read_text().strip() in _OPEN_MPI_LAUNCHERS:
            os.kill(parent, signal.SIGKILL)
