"""A job's life inside its allocation: start the ranks, requeue at the time limit, and leave the nodes clean.

1. The job's script runs `mpirna launch`, which starts the ranks with srun or mpirun.
2. If the command succeeds, it says so in a receipt file. Without that, an exit status of 0 counts as a failure.
3. SLURM sends SIGUSR1 shortly before the time limit, and SIGTERM to cancel the job. On either, the ranks are stopped.
4. After a failure without SIGTERM, `mpirna clean` runs on every node.
5. If SIGUSR1 came, the job is then requeued. Its next start goes on from the checkpoints.
"""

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
_SIGNAL_STATUS_BASE = 128
"""A shell reports a process that a signal ended as this plus the signal's number."""


def run_in_allocation(launcher: str, mpi: str, max_requeues: int, words: Sequence[str]) -> int:
    """Run a command on the job's tasks, and return the exit status. `words` are the command and its options."""
    job = os.environ.get("SLURM_JOB_ID")
    if not job:
        raise UsageError("'mpirna launch' runs inside a SLURM job. Use 'mpirna submit', or a script in slurm/.")
    restarts = int(os.environ.get("SLURM_RESTART_COUNT", 0))
    if restarts > max_requeues:
        raise MpirnaError(
            f"job {job} was requeued {restarts} times, more than --max-requeues. Submit it again to go on."
        )

    forget_the_submitting_job(job)
    # After sbatch --export=NONE, srun would keep from the ranks what the script has set. mpirun starts srun too.
    os.environ["SLURM_EXPORT_ENV"] = "ALL"
    os.environ["SRUN_EXPORT_ENV"] = "ALL"
    if restarts:
        # --force would throw away the work that was done before the job was requeued.
        words = [word for word in words if word != "--force"]
        if any(word.partition("=")[0] == "--params" for word in words):
            words.append("--unset=force")

    with tempfile.NamedTemporaryFile(prefix="mpirna-") as receipt:
        command = [*_launcher_words(launcher, mpi), *_MPIRNA, *words]
        variables = os.environ | {RECEIPT: receipt.name}
        ranks = subprocess.Popen(command, stdin=subprocess.DEVNULL, env=variables)
        status, signals = _wait_for(ranks, launcher)
        # srun can exit with 0 when it has failed to start the tasks.
        if not status and not receipt.read():
            print(f"mpirna: error: {launcher} ended, but mpirna had not. Submit the job again.", file=sys.stderr)
            status = 1

    if status and signal.SIGTERM not in signals:
        # SLURM may have killed the processes that would have cleaned up.
        _clean_all_nodes()
        if signal.SIGUSR1 in signals:
            if restarts == max_requeues:
                raise MpirnaError(f"job {job} is out of time, and of --max-requeues. Submit it again to go on.")
            print(
                f"The time limit is near. Job {job} is requeued, and will go on from here.", file=sys.stderr, flush=True
            )
            slurm("scontrol", "requeue", job)
    # A negative status is minus the number of the signal that ended the launcher.
    return status if status >= 0 else _SIGNAL_STATUS_BASE - status


def _clean_all_nodes() -> None:
    """Run `mpirna clean` once on each of the job's nodes."""
    nodes = os.environ["SLURM_JOB_NUM_NODES"]
    srun = ["srun", "--mpi=none", "--overlap", f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1"]
    subprocess.run([*srun, *_MPIRNA, "clean"], stdin=subprocess.DEVNULL)


def _wait_for(ranks: subprocess.Popen[bytes], launcher: str) -> tuple[int, list[int]]:
    """Wait for the ranks, and stop them on a signal. Return their exit status, and the signals that came."""
    signals: list[int] = []

    def stop(number: int, _: object) -> None:
        signals.append(number)
        # srun passes SIGUSR1 on to the ranks, which then stop in order. On SIGTERM it kills them outright.
        ranks.send_signal(number if launcher == "srun" else signal.SIGTERM)

    for number in (signal.SIGUSR1, signal.SIGTERM):
        signal.signal(number, stop)
    return ranks.wait(), signals


def _launcher_words(launcher: str, mpi: str) -> list[str]:
    """Return the start of the command line that runs a program on all of the job's tasks."""
    if launcher == "mpirun":
        tasks = os.environ.get("SLURM_NTASKS", "1")
        return ["mpirun", "-np", tasks, "--bind-to", "none"]
    # srun does not take --cpus-per-task from sbatch.
    cpus = os.environ.get("SLURM_CPUS_PER_TASK", "1")
    return ["srun", f"--mpi={mpi}", f"--cpus-per-task={cpus}", "--kill-on-bad-exit"]
