"""The text of a job's script."""

import math
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from mpirna.errors import UsageError
from mpirna.slurm.sizing import Size

WARNING_SECONDS = 180
"""Before its time limit, a job stops in order and requeues."""


def script_text(
    name: str,
    size: Size,
    settings: Mapping[str, str | None],
    more: Sequence[str],
    prologue: Sequence[str],
    words: Sequence[str],
) -> str:
    """`settings` and `more` are sbatch options, and `words` follow `mpirna launch`."""
    options = {
        "job-name": name,
        "nodes": size.nodes,
        "ntasks-per-node": size.tasks_per_node,
        "cpus-per-task": size.cpus_per_task,
        "mem": f"{size.memory >> 20}M",
        "time": size.minutes,
        "signal": f"B:USR1@{min(WARNING_SECONDS, 15 * size.minutes)}",
        "output": f"{name}-%j.log",
        "open-mode": "append",
        **settings,
    }
    lines = [f"--{key}={value}" for key, value in options.items() if value is not None] + ["--requeue", *more]
    return "\n".join(
        [
            "#!/bin/bash -l",
            *map(_directive, lines),
            f"# Each node needs about {math.ceil(size.scratch / 2**30)} GiB of scratch.",
            "set -e",
            *prologue,
            f"cd {shlex.quote(str(Path.cwd()))}",
            f"exec {shlex.join([sys.executable, '-P', '-m', 'mpirna', 'launch', *words])}",
            "",
        ]
    )


def options_in(script: str) -> list[str]:
    """For sbatch's command line. Only there do they count for more than SBATCH_PARTITION and its like."""
    head = takewhile(lambda line: line.startswith("#SBATCH "), script.split("\n")[1:])
    return [word for line in head for word in shlex.split(line)[1:]]


def _directive(option: str) -> str:
    """sbatch, not the shell, reads these lines."""
    found = re.fullmatch(r'(--?[\w-]+)(?:[= ] *([^"\\]*))?', option.strip())
    if not found or not option.isprintable():
        raise UsageError(f'{option!r} is not one sbatch option, free of " and \\. Write it as --name=value.')
    flag, value = found.groups()
    if value is None:
        return f"#SBATCH {flag}"
    text = value if re.fullmatch(r"[\w%@:,./+-]+", value) else f'"{value}"'
    return f"#SBATCH {flag}{'=' if flag.startswith('--') else ' '}{text}"
