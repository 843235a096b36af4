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
"""The environment variables that let Open MPI run as root."""


@dataclass
class Measurement:
    """A command's seconds, and its peaks of memory and scratch in bytes. A process's memory is what it alone holds."""

    wall: float = 0
    cpu: float = 0
    memory: int = 0
    """The memory of all processes and the shared index together."""
    rank_memory: int = 0
    jvm_memory: int = 0
    scratch: int = 0


def measure(
    command: Sequence[object], scratch: Path, log: Path, cores: int, variables: Mapping[str, str]
) -> Measurement:
    """Run a command with these further environment variables, and return its measurement. Exit if it fails.

    The command is pinned to that many cores, since a JVM borrows idle ones.
    """
    allowed_cores = sorted(os.sched_getaffinity(0))[:cores]
    pinning = ["taskset", "--cpu-list", ",".join(map(str, allowed_cores))]
    measured = Measurement()
    segments_before = shared_memory.segments()
    started = time.monotonic()
    with log.open("w") as out:
        child = subprocess.Popen(
            [*pinning, *map(str, command)], stdout=out, stderr=out, env=os.environ | AS_ROOT | variables
        )
    while True:
        ended_pid, status, usage = os.wait4(child.pid, os.WNOHANG)
        if ended_pid:
            break
        segment_ids = [segment.id for segment in shared_memory.segments() if segment not in segments_before]
        shared_bytes = shared_memory.resident_bytes(segment_ids)
        _sample_memory(psutil.Process(child.pid), shared_bytes, measured)
        _sample_scratch(scratch, measured)
        time.sleep(SAMPLE_SECONDS)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise SystemExit(f"{command[0]} failed: see {log}")
    measured.wall = time.monotonic() - started
    measured.cpu = usage.ru_utime + usage.ru_stime
    return measured


def _sample_memory(root: psutil.Process, shared_bytes: int, peaks: Measurement) -> None:
    """Raise the peaks of memory to what the processes below `root` hold at this moment."""
    total = shared_bytes
    for process in root.children(recursive=True):
        with suppress(psutil.Error):
            memory = process.memory_info()
            command_line = " ".join(process.cmdline())
            private_bytes = memory.rss - memory.shared
            total += private_bytes
            if "jvm_process" in command_line or "hellbender" in command_line:
                peaks.jvm_memory = max(peaks.jvm_memory, private_bytes)
            elif "mpirna call" in command_line or "mpirna count" in command_line:
                peaks.rank_memory = max(peaks.rank_memory, private_bytes)
    peaks.memory = max(peaks.memory, total)


def _sample_scratch(scratch: Path, peaks: Measurement) -> None:
    """Raise the peak of scratch to the size of its files at this moment."""
    total = 0
    for folder, _, names in os.walk(scratch):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.lstat(f"{folder}/{name}").st_size
    peaks.scratch = max(peaks.scratch, total)
