"""The CPU time and memory of this rank and its tools."""

import time
from contextlib import suppress
from typing import NamedTuple

import psutil

SETTLING_SECONDS = 1.0


class Usage(NamedTuple):
    cpu: float
    rank_memory: int
    tool_memory: int


class UsageMeter:
    """Memory is what a process alone holds: the shared index and mapped files are left out."""

    def __init__(self, launcher_pid: int) -> None:
        self._rank, self._launcher = psutil.Process(), psutil.Process(launcher_pid)
        self._tools: list[psutil.Process] = []
        self._listed = 0.0

    def read(self, last_tool_start: float) -> Usage:
        # Listing processes is slow on a big node, and the list changes only just after a tool starts.
        if self._listed < last_tool_start + SETTLING_SECONDS:
            self._tools, self._listed = self._launcher.children(recursive=True), time.monotonic()
        cpu, tool_memory = time.process_time(), 0
        for process in [self._launcher, *self._tools]:
            with suppress(psutil.Error):
                cpu += sum(process.cpu_times()[:4])
                tool_memory += _own_memory(process)
        return Usage(cpu, _own_memory(self._rank), tool_memory)


def _own_memory(process: psutil.Process) -> int:
    memory = process.memory_info()
    return int(memory.rss - memory.shared)
