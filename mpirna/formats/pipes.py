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
from mpirna.formats.remote.locations import is_remote

MAX_PIPES = 256


class PipeCopy(NamedTuple):
    pipe: Path
    size: int
    digest: str

    def identity(self) -> dict[str, object]:
        return {"bytes": self.size, "sha256": self.digest}


def is_pipe(path: Path) -> bool:
    return not is_remote(path) and path.is_fifo()


def copy_pipe(pipe: Path, out: Path, patience: float) -> PipeCopy:
    """A writer must open the pipe within `patience` seconds, and may then take any time."""
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as source:
        poller = select.poll()
        poller.register(source, select.POLLIN)
        has_begun = poller.poll(1000 * patience)
        os.set_blocking(source.fileno(), True)
        if not (first := source.read(BLOCK_BYTES)) and not has_begun:
            raise MpirnaError(f"{pipe}: no program has opened this pipe in {patience:.0f} s. Start its writer too.")
        digest, size = hashlib.sha256(), 0
        is_plain = first.startswith(b"@")
        with xopen(out, "wb", compresslevel=1, threads=0, format="zst") if is_plain else out.open("wb") as copy:
            for block in chain([first], iter(lambda: source.read(BLOCK_BYTES), b"")):
                copy.write(block)
                digest.update(block)
                size += len(block)
    return PipeCopy(pipe, size, digest.hexdigest())
