"""The entry point, and the one place where errors become messages."""

import importlib
import sys
from collections.abc import Sequence
from itertools import pairwise

from mpirna import __version__
from mpirna.cli.encoding import use_utf_8
from mpirna.cli.failure import describe
from mpirna.cli.ranks import fail_on_every_rank
from mpirna.errors import UsageError
from mpirna.parallel.environment import confirm_success

COMMANDS = {
    "call": "call variants from RNA-seq reads or alignments",
    "count": "count reads per gene for many samples or cells",
    "index": "build an aligner's index",
    "report": "write a finished run's report.html again",
    "demo": "call variants and count genes on small simulated samples",
    "doctor": "check MPI, the tools and this machine's limits",
    "install-gatk": "fetch GATK, or unpack a release of it",
    "submit": "size and submit a SLURM job for call, count or index",
    "launch": "run a command inside a SLURM job, which requeues at its time limit",
    "clean": "remove what this user's killed jobs left on this node",
    "completion": "print a script that completes these commands in bash or zsh",
}
USAGE = "\n".join(
    [
        "usage: [mpirun -np N] mpirna COMMAND [OPTIONS]\n",
        *(f"  {name:14}{summary}" for name, summary in COMMANDS.items()),
        "\n'mpirna COMMAND --help' lists a command's options. --debug shows tracebacks, --version the version.",
    ]
)


def main(arguments: Sequence[str]) -> object:
    """Run a command, and return its result."""
    command, *options = arguments or ["--help"]
    if command in ("-h", "--help", "--version"):
        print(f"mpirna {__version__}" if command == "--version" else USAGE)
        return None
    if command not in COMMANDS:
        raise UsageError(f"{command!r} is not a command. The commands are {', '.join(COMMANDS)}.")
    module = importlib.import_module(f"mpirna.cli.{command.replace('-', '_')}")
    return module.main(options)


def run() -> None:
    """Run the command in `sys.argv`. If it fails, print one message and exit with the error's status."""
    use_utf_8()
    # --debug is taken out of the words, except after --star-args and the like, where it is the tool's.
    words = [word for previous, word in pairwise(sys.argv) if word != "--debug" or previous.endswith("-args")]
    try:
        main(words)
        confirm_success()
    except (Exception, KeyboardInterrupt) as error:
        has_debug_flag = len(words) < len(sys.argv[1:])
        status, message = describe(error, debug=has_debug_flag)
        fail_on_every_rank(error, status, lambda: print(message, file=sys.stderr))
