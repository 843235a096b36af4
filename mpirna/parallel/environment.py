"""What the MPI launcher says about this process. None of it needs MPI to be started."""

import os

_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")


def launched_ranks() -> int:
    """How many copies of this program the launcher started."""
    return next((int(os.environ[name]) for name in _SIZE_VARIABLES if name in os.environ), 1)


def is_launched() -> bool:
    return any(name in os.environ for name in _SIZE_VARIABLES)
