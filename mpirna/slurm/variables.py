"""What a job inherits when it is submitted from within another, such as an interactive one."""

import os
import re

from mpirna.slurm.commands import slurm

_OF_A_JOB = re.compile(r"SLURM_(?!CONF|JWT|CLUSTERS$)|SLURMD_|SRUN_|PMIX?_(?!MCA_)")
_OF_A_STEP = re.compile(
    r"SLURM_(STEP|(CPU|MEM)_BIND|DISTRIBUTION|DIST_|HINT|THREADS_PER_CORE|NTASKS_PER_(CORE|SOCKET)|PMIX?_MAPPING|PTY_)"
    r"|SRUN_CPUS_PER_TASK|PMIX?_(?!MCA_)"
)
_MEMORY = {"SLURM_MEM_PER_NODE": "MinMemoryNode=", "SLURM_MEM_PER_CPU": "MinMemoryCPU="}


def forget_this_job() -> None:
    """Before sbatch, which would hand this job's size and binding on to the new one."""
    if "SLURM_JOB_ID" in os.environ:
        _forget(_OF_A_JOB)


def forget_the_submitting_job(job: str) -> None:
    """In a job's script. SLURM sets no step's variables there, so any that are set are of another job."""
    if "SLURM_STEP_ID" in os.environ:
        _forget(_OF_A_STEP)
    if _MEMORY.keys() <= os.environ.keys():
        # srun refuses to start with both.
        description = slurm("scontrol", "show", "job", job)
        for name in (name for name, field in _MEMORY.items() if field not in description):
            del os.environ[name]


def _forget(names: re.Pattern[str]) -> None:
    for name in list(filter(names.match, os.environ)):
        del os.environ[name]
