"""The CPU time and memory of this rank and its tools."""

import time
from contextlib import suppress
from typing import NamedTuple

import psutil

SETTLING_SECONDS = 1.0


class Usage(NamedTuple):
    """The CPU seconds of a rank and its tools so far, and the bytes that they hold."""

    cpu: float
    rank_memory: int
    tool_memory: int


class UsageMeter:
    """It measures a rank and its tools. Only private memory counts, and not the shared index or mapped files."""

    def __init__(self, launcher_pid: int) -> None:
        self._rank = psutil.Process()
        self._launcher = psutil.Process(launcher_pid)
        self._tools: list[psutil.Process] = []
        self._listed_at = 0.0

    def read(self, last_tool_start: float) -> Usage:
        # Listing processes is slow on a big node, and the list changes only just after a tool starts.
        if self._listed_at < last_tool_start + SETTLING_SECONDS:
            self._tools = self._launcher.children(recursive=True)
            self._listed_at = time.monotonic()
        cpu = time.process_time()
        tool_memory = 0
        for process in [self._launcher, *self._tools]:
            with suppress(psutil.Error):
                # These are the user and system times of the process, and of its children that have ended.
                cpu += sum(process.cpu_times()[:4])
                tool_memory += _private_memory(process)
        return Usage(cpu, _private_memory(self._rank), tool_memory)


def _private_memory(process: psutil.Process) -> int:
    memory = process.memory_info()
    return int(memory.rss - memory.shared)
