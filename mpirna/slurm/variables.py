"""Removing the variables that a job inherits when it is submitted from within another, such as an interactive one."""

import os
import re

from mpirna.slurm.commands import slurm

_OF_A_JOB = re.compile(r"SLURM_(?!CONF|JWT|CLUSTERS$)|SLURMD_|SRUN_|PMIX?_(?!MCA_)")
_OF_A_STEP = re.compile(
    r"SLURM_(STEP|(CPU|MEM)_BIND|DISTRIBUTION|DIST_|HINT|THREADS_PER_CORE|NTASKS_PER_(CORE|SOCKET)|PMIX?_MAPPING|PTY_)"
    r"|SRUN_CPUS_PER_TASK|PMIX?_(?!MCA_)"
)
_MEMORY = {"SLURM_MEM_PER_NODE": "MinMemoryNode=", "SLURM_MEM_PER_CPU": "MinMemoryCPU="}
"""The two variables for memory, each with the field that scontrol shows if the job asked for memory in that way."""


def forget_this_job() -> None:
    """Unset this job's variables before sbatch runs, which would hand its size and binding on to the submitted job."""
    if "SLURM_JOB_ID" in os.environ:
        _forget(_OF_A_JOB)


def forget_the_submitting_job(job: str) -> None:
    """Unset, in a job's script, the variables that came from the job that submitted it.

    SLURM sets no step's variables in a script, so any that are set belong to another job.
    """
    if "SLURM_STEP_ID" in os.environ:
        _forget(_OF_A_STEP)
    if _MEMORY.keys() <= os.environ.keys():
        # srun refuses to start with both variables, so only the one that this job asked for is kept.
        description = slurm("scontrol", "show", "job", job)
        for name, field in _MEMORY.items():
            if field not in description:
                del os.environ[name]


def _forget(names: re.Pattern[str]) -> None:
    """Unset the environment variables whose names match."""
    for name in list(filter(names.match, os.environ)):
        del os.environ[name]
