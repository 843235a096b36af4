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

MAX_MISSED_BEATS = 15
"""A job whose file has not changed for this many heartbeats is taken for dead."""


class Lease:
    """This job's right to write a folder.

    1. The job writes its lease file, and a thread rewrites it with a higher number at every heartbeat.
    2. It watches the other jobs' files, until they are gone or MAX_MISSED_BEATS heartbeats have passed.
    3. If one of them changes, that job is alive, and this one stops with an error.
    4. Otherwise the others are `dead`, and the caller removes their files.
    5. A job that finds its own file gone was taken for dead, and stops with an error.
    """

    def __init__(self, file: Path, find_all: Callable[[], Iterable[Path]], folder: object, job: Job) -> None:
        """Wait until `file` is the only one of `find_all`'s files that beats. `folder` is for messages."""
        self._file = file
        self._folder = folder
        self._stop = threading.Event()
        self._seconds = job.limits.beat_seconds
        self._write(0)
        self._beating = job.world.monitor.in_background(self._beat)
        job.at_exit.callback(self.release)
        last_texts = {path: _read(path) for path in find_all() if path != file}
        if last_texts:
            job.progress.say(f"Another job has used {folder}. Waiting to see whether it still runs")
        deadline = time.monotonic() + MAX_MISSED_BEATS * self._seconds
        while time.monotonic() < deadline:
            texts = {path: _read(path) for path in last_texts}
            still_there = {path: text for path, text in texts.items() if text}
            if not still_there:
                break
            beating = [text for path, text in still_there.items() if last_texts[path] not in (text, "")]
            if beating:
                host = beating[0].split()[0]
                raise MpirnaError(f"{folder}: a job on {host} is writing there. Let it end, or choose another --out.")
            last_texts |= still_there
            job.world.pause(self._seconds / 4)
        self.dead = list(last_texts)
        """The lease files of the other jobs, which have all ended."""

    def release(self) -> None:
        """Stop the heartbeat, and remove this job's file."""
        self._stop.set()
        with suppress(OSError, MpirnaError):
            self._beating.result()
            self._file.unlink()

    def _beat(self) -> None:
        for number in count(1):
            if self._stop.wait(self._seconds):
                return
            if not self._file.exists():
                raise MpirnaError(
                    f"{self._folder}: another job took this one for dead, or files were removed. Run again."
                )
            self._write(number)

    def _write(self, number: int) -> None:
        self._file.write_bytes(f"{socket.gethostname()} {number}".encode())


def _read(path: Path) -> str:
    """Return a lease file's text, which is "" if the file is gone, and "?" if it is just being rewritten."""
    with suppress(FileNotFoundError):
        return path.read_bytes().decode(errors="replace") or "?"
    return ""
