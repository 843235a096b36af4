"""In a SLURM job's script, run a command on all its tasks, and requeue it at the time limit."""

import sys
from collections.abc import Sequence

from mpirna.cli.parsing import parse, split_at_command
from mpirna.slurm.allocation import run_in_allocation
from mpirna.slurm.submission import LaunchOptions


def main(arguments: Sequence[str]) -> None:
    launch_words, command, command_words = split_at_command(
        LaunchOptions, "launch", __doc__, arguments, ("call", "count", "index", "doctor")
    )
    options = parse(LaunchOptions, "launch", __doc__, launch_words)
    status = run_in_allocation(options.launcher, options.mpi, options.max_requeues, [command, *command_words])
    if status:
        sys.exit(status)
