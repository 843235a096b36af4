"""Remove the processes, shared memory and scratch that this user's killed jobs recorded on this node."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass

from mpirna.cli.parsing import parse
from mpirna.tools.node.leftovers import clean_up_after_killed_jobs


@dataclass
class CleanOptions:
    """The flags of `mpirna clean`, which has none."""


def main(arguments: Sequence[str]) -> list[str]:
    """Run the command, and return a description of each thing that it removed."""
    parse(CleanOptions, "clean", __doc__, arguments)
    removed = list(clean_up_after_killed_jobs())
    for what in removed or ["nothing"]:
        print(f"{socket.gethostname()}: removed {what}")
    return removed
