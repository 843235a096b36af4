"""Run a command, and watch its time, memory and scratch."""

import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from mpirna.tools.node import shared_memory

SAMPLE_SECONDS = 0.5
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


@dataclass
class Measurement:
    """Seconds, and peaks in bytes. A process's memory is what it alone holds."""

    wall: float = 0
    cpu: float = 0
    memory: int = 0
    """All processes and the shared index together."""
    rank_memory: int = 0
    jvm_memory: int = 0
    scratch: int = 0


def measure(
    command: Sequence[object], scratch: Path, log: Path, cores: int, variables: Mapping[str, str]
) -> Measurement:
    """The command is held to so many cores, since a JVM borrows idle ones."""
    pinned = ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))]
    peaks, segments_before, started = Measurement(), shared_memory.segments(), time.monotonic()
    with log.open("w") as out:
        child = subprocess.Popen(
            [*pinned, *map(str, command)], stdout=out, stderr=out, env=os.environ | AS_ROOT | variables
        )
    while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
        shared = shared_memory.resident_bytes(
            [own.id for own in shared_memory.segments() if own not in segments_before]
        )
        _sample_memory(psutil.Process(child.pid), shared, peaks)
        _sample_scratch(scratch, peaks)
        time.sleep(SAMPLE_SECONDS)
    child.returncode = os.waitstatus_to_exitcode(ended[1])
    if child.returncode:
        raise SystemExit(f"{command[0]} failed: see {log}")
    peaks.wall, peaks.cpu = time.monotonic() - started, ended[2].ru_utime + ended[2].ru_stime
    return peaks


def _sample_memory(root: psutil.Process, total: int, peaks: Measurement) -> None:
    for process in root.children(recursive=True):
        with suppress(psutil.Error):
            memory, words = process.memory_info(), " ".join(process.cmdline())
            own = memory.rss - memory.shared
            total += own
            if "jvm_process" in words or "hellbender" in words:
                peaks.jvm_memory = max(peaks.jvm_memory, own)
            elif "mpirna call" in words or "mpirna count" in words:
                peaks.rank_memory = max(peaks.rank_memory, own)
    peaks.memory = max(peaks.memory, total)


def _sample_scratch(scratch: Path, peaks: Measurement) -> None:
    total = 0
    for folder, _, names in os.walk(scratch):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.lstat(f"{folder}/{name}").st_size
    peaks.scratch = max(peaks.scratch, total)
