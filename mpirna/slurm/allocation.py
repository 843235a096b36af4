"""A job's life inside its allocation: start the ranks, requeue at the time limit, and leave the nodes clean."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence

from mpirna.errors import MpirnaError, UsageError
from mpirna.parallel.environment import RECEIPT
from mpirna.slurm.commands import slurm
from mpirna.slurm.variables import forget_the_submitting_job

_MPIRNA = (sys.executable, "-P", "-m", "mpirna")


def run_in_allocation(launcher: str, mpi: str, most_requeues: int, words: Sequence[str]) -> int:
    """`words` are a command and its options. Returns the exit status."""
    if not (job := os.environ.get("SLURM_JOB_ID")):
        raise UsageError("'mpirna launch' runs inside a SLURM job. Use 'mpirna submit', or a script in slurm/.")
    if (restarts := int(os.environ.get("SLURM_RESTART_COUNT", 0))) > most_requeues:
        raise MpirnaError(
            f"job {job} was requeued {restarts} times, more than --max-requeues. Submit it again to go on."
        )
    forget_the_submitting_job(job)
    # After sbatch --export=NONE, srun would keep from the ranks what the script has set. mpirun starts srun too.
    os.environ["SLURM_EXPORT_ENV"] = os.environ["SRUN_EXPORT_ENV"] = "ALL"
    words = [word for word in words if not (restarts and word == "--force")]
    with tempfile.NamedTemporaryFile(prefix="mpirna-") as receipt:
        command, variables = [*_launcher_words(launcher, mpi), *_MPIRNA, *words], os.environ | {RECEIPT: receipt.name}
        status, signals = _wait_for(subprocess.Popen(command, stdin=subprocess.DEVNULL, env=variables), launcher)
        # srun can exit with 0 when it has failed to start the tasks.
        if not status and not receipt.read():
            print(f"mpirna: error: {launcher} ended, but mpirna had not. Submit the job again.", file=sys.stderr)
            status = 1
    if status and signal.SIGTERM not in signals:
        # SLURM may have killed the processes that would have cleaned up.
        nodes = os.environ["SLURM_JOB_NUM_NODES"]
        srun = ["srun", "--mpi=none", "--overlap", f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1"]
        subprocess.run([*srun, *_MPIRNA, "clean"], stdin=subprocess.DEVNULL)
        if signal.SIGUSR1 in signals:
            if restarts == most_requeues:
                raise MpirnaError(f"job {job} is out of time, and of --max-requeues. Submit it again to go on.")
            print(
                f"The time limit is near. Job {job} is requeued, and will go on from here.", file=sys.stderr, flush=True
            )
            slurm("scontrol", "requeue", job)
    return status if status >= 0 else 128 - status


def _wait_for(ranks: subprocess.Popen[bytes], launcher: str) -> tuple[int, list[int]]:
    """The exit status, and the signals that came meanwhile."""
    signals: list[int] = []

    def stop(number: int, _: object) -> None:
        signals.append(number)
        # srun passes SIGUSR1 on to the ranks, which then stop in order. On SIGTERM it kills them outright.
        ranks.send_signal(number if launcher == "srun" else signal.SIGTERM)

    for number in (signal.SIGUSR1, signal.SIGTERM):
        signal.signal(number, stop)
    return ranks.wait(), signals


def _launcher_words(launcher: str, mpi: str) -> list[str]:
    if launcher == "mpirun":
        tasks = os.environ.get("SLURM_NTASKS", "1")
        return ["mpirun", "-np", tasks, "--bind-to", "none"]
    # srun does not take --cpus-per-task from sbatch.
    cpus = os.environ.get("SLURM_CPUS_PER_TASK", "1")
    return ["srun", f"--mpi={mpi}", f"--cpus-per-task={cpus}", "--kill-on-bad-exit"]
