"""One job at a time in an output folder, where file locks may not work: a job shows that it lives by beats.

Each job writes a file of its own and then looks at the others', so two that start together cannot both go on.
"""

import socket
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

from mpirna.errors import MpirnaError
from mpirna.runtime.job import Job

BEATS_OF_PATIENCE = 15


class Lease:
    def __init__(self, own: Path, find_all: Callable[[], Iterable[Path]], place: object, job: Job) -> None:
        """Returns when `own` is the only one of `find_all`'s files that beats. `dead` then has the others."""
        self._own, self._place, self._stop = own, place, threading.Event()
        self._seconds = job.limits.beat_seconds
        self._write(0)
        self._beating = job.world.monitor.in_background(self._beat)
        job.at_exit.callback(self.release)
        others = {path: _read(path) for path in find_all() if path != own}
        if others:
            job.progress.say(f"Another job has used {place}. Waiting to see whether it still runs")
        deadline = time.monotonic() + BEATS_OF_PATIENCE * self._seconds
        while time.monotonic() < deadline and (left := {path: text for path in others if (text := _read(path))}):
            if beating := [text for path, text in left.items() if others[path] not in (text, "")]:
                raise MpirnaError(
                    f"{place}: a job on {beating[0].split()[0]} is writing there. Let it end, or choose another --out."
                )
            others |= left
            job.world.pause(self._seconds / 4)
        self.dead = list(others)

    def release(self) -> None:
        self._stop.set()
        with suppress(OSError, MpirnaError):
            self._beating.result()
            self._own.unlink()

    def _beat(self) -> None:
        for number in count(1):
            if self._stop.wait(self._seconds):
                return
            if not self._own.exists():
                raise MpirnaError(
                    f"{self._place}: another job took this one for dead, or files were removed. Run again."
                )
            self._write(number)

    def _write(self, number: int) -> None:
        self._own.write_bytes(f"{socket.gethostname()} {number}".encode())


def _read(path: Path) -> str:
    """A file that is just being written again reads as '?'."""
    with suppress(FileNotFoundError):
        return path.read_bytes().decode(errors="replace") or "?"
    return ""
