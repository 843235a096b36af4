"""Input from pipes. Reads are looked at more than once, and from any node, so a pipe is copied to a file."""

import hashlib
import os
import select
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from xopen import xopen

from mpirna.errors import MpirnaError
from mpirna.formats.files import BLOCK_BYTES

MAX_PIPES = 256


class PipeCopy(NamedTuple):
    """The pipe that a file was copied from, with the size and SHA-256 of what came through it."""

    pipe: Path
    size: int
    digest: str

    def identity(self) -> dict[str, object]:
        """Return what tells this input from another in a later run."""
        return {"bytes": self.size, "sha256": self.digest}


def copy_pipe(pipe: Path, out: Path, patience: float) -> PipeCopy:
    """Copy all that comes through a pipe to `out`, and compress it if it is plain FASTQ.

    A writer must open the pipe within `patience` seconds, and may then take any time.
    """
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as source:
        poller = select.poll()
        poller.register(source, select.POLLIN)
        has_begun = poller.poll(1000 * patience)
        os.set_blocking(source.fileno(), True)
        first_block = source.read(BLOCK_BYTES)
        if not first_block and not has_begun:
            raise MpirnaError(f"{pipe}: no program has opened this pipe in {patience:.0f} s. Start its writer too.")

        digest = hashlib.sha256()
        size = 0
        is_plain = first_block.startswith(b"@")
        later_blocks = iter(lambda: source.read(BLOCK_BYTES), b"")
        with xopen(out, "wb", compresslevel=1, threads=0, format="zst") if is_plain else out.open("wb") as copy:
            for block in chain([first_block], later_blocks):
                copy.write(block)
                digest.update(block)
                size += len(block)
    return PipeCopy(pipe, size, digest.hexdigest())
