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
"""This long before its time limit, a job is signalled to stop in order and requeue."""


def script_text(
    name: str,
    size: Size,
    settings: Mapping[str, str | None],
    more: Sequence[str],
    prologue: Sequence[str],
    words: Sequence[str],
) -> str:
    """Return the sbatch script of a job.

    `settings` are sbatch options by name, and those that are None are left out. `more` are sbatch options as the user
    wrote them. `prologue` has shell lines to run first, and `words` follow `mpirna launch`.
    """
    # A short job is signalled when a quarter of its time is left.
    warning_seconds = min(WARNING_SECONDS, size.minutes * 60 // 4)
    options = {
        "job-name": name,
        "nodes": size.nodes,
        "ntasks-per-node": size.tasks_per_node,
        "cpus-per-task": size.cpus_per_task,
        "mem": f"{size.memory >> 20}M",
        "time": size.minutes,
        "signal": f"B:USR1@{warning_seconds}",
        "output": f"{name}-%j.log",
        "open-mode": "append",
        **settings,
    }
    sbatch_options = [f"--{key}={value}" for key, value in options.items() if value is not None]
    sbatch_options += ["--requeue", *more]
    return "\n".join(
        [
            "#!/bin/bash -l",
            *map(_directive, sbatch_options),
            f"# Each node needs about {math.ceil(size.scratch / 2**30)} GiB of scratch.",
            "set -e",
            *prologue,
            f"cd {shlex.quote(str(Path.cwd()))}",
            f"exec {shlex.join([sys.executable, '-P', '-m', 'mpirna', 'launch', *words])}",
            "",
        ]
    )


def options_in(script: str) -> list[str]:
    """Return the options in a script's #SBATCH lines, as words for sbatch's command line.

    Only on the command line do they override variables such as SBATCH_PARTITION.
    """
    lines_after_shebang = script.split("\n")[1:]
    directives = takewhile(lambda line: line.startswith("#SBATCH "), lines_after_shebang)
    return [word for line in directives for word in shlex.split(line)[1:]]


def _directive(option: str) -> str:
    """Return the #SBATCH line of an option. It is quoted for sbatch, which reads these lines, and not for the shell."""
    match = re.fullmatch(r'(--?[\w-]+)(?:[= ] *([^"\\]*))?', option.strip())
    if not match or not option.isprintable():
        raise UsageError(f'{option!r} is not one sbatch option, free of " and \\. Write it as --name=value.')
    flag, value = match.groups()
    if value is None:
        return f"#SBATCH {flag}"
    text = value if re.fullmatch(r"[\w%@:,./+-]+", value) else f'"{value}"'
    separator = "=" if flag.startswith("--") else " "
    return f"#SBATCH {flag}{separator}{text}"
