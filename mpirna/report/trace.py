"""trace.h5: every task's rank, start, end, CPU time and memory."""

import heapq
import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mpirna.errors import LostWorkError, MpirnaError
from mpirna.formats.state.journal import Journal, JournalWriter
from mpirna.report.usage import Usage

FORMAT_VERSION = 1
BATCH_TASKS = 500
"""The number of tasks in a journal's entry. The first rank holds one entry of each rank while it merges them."""
_ROWS_AT_ONCE = 50_000


@dataclass
class Task:
    """One piece of work on one rank, and a row of trace.h5. Times are in seconds, and memory is in bytes."""

    stage: str
    name: str
    rank: int
    start: float
    end: float = 0.0
    cpu: float = 0.0
    rank_memory: int = 0
    tool_memory: int = 0
    size: int = 0
    """How many reads, pairs or records it handled, or how many bytes for a task on the index."""


class Trace:
    """One rank's tasks, in the order of their starts. All but the latest wait in a journal in `folder`."""

    def __init__(self, rank: int, read_usage: Callable[[], Usage], folder: Path) -> None:
        self.folder = folder
        self.stored = 0
        """The number of tasks in the journal."""
        self.peak_memory = 0
        """The most bytes that the rank and its tools held together at the end of a task."""
        self._latest: list[Task] = []
        self._unfinished = 0
        self._journal = JournalWriter(folder)
        self._counted = Task("", "", rank, 0)
        """The task to whose size `count` adds."""
        self._rank = rank
        self._read_usage = read_usage
        self._origin = time.monotonic()

    def now(self) -> float:
        """Return the seconds since the trace began."""
        return time.monotonic() - self._origin

    @contextmanager
    def task(self, stage: str, name: str = "", on_the_side: bool = False) -> Iterator[Task]:
        """Record the block as a task. One that is `on_the_side` runs while the rank waits in another."""
        if len(self._latest) >= BATCH_TASKS and not self._unfinished:
            self.store()
        task = Task(stage, name, self._rank, start=self.now(), end=self.now())
        before = self._read_usage()
        self._latest.append(task)
        if not on_the_side:
            self._counted = task
        self._unfinished += 1
        try:
            yield task
        finally:
            self._unfinished -= 1
        cpu, task.rank_memory, task.tool_memory = self._read_usage()
        task.end = self.now()
        task.cpu = max(cpu - before.cpu, 0.0)
        self.peak_memory = max(self.peak_memory, task.rank_memory + task.tool_memory)

    def count(self, size: int) -> None:
        """Add to the size of the task under way, not counting those on the side."""
        self._counted.size += size

    def store(self) -> None:
        """Move the latest tasks into the journal. An entry is named by the rank and the number of its first task."""
        while self._latest:
            rows = [list(vars(task).values()) for task in self._latest[:BATCH_TASKS]]
            self._journal.append({f"{self._rank} {self.stored}": json.dumps(rows, default=int).encode()})
            self.stored += len(rows)
            del self._latest[:BATCH_TASKS]


def write_trace(path: Path, journal: Journal, counts: Sequence[int], node_of_rank: Sequence[int]) -> None:
    """Write all ranks' tasks to an HDF5 file, in the order of their starts.

    `journal` has what all ranks have stored, and `counts` has each rank's number of tasks.
    """

    def rows_of(rank: int) -> Iterator[list[Any]]:
        done = 0
        while done < counts[rank]:
            if f"{rank} {done}" not in journal:
                raise LostWorkError(f"the trace lacks tasks of rank {rank}")
            batch = json.loads(journal[f"{rank} {done}"])
            yield from batch
            done += len(batch)

    kinds = {str: h5py.string_dtype(), int: np.int64, float: np.float64}
    columns = np.dtype([(field.name, kinds[field.type]) for field in fields(Task)])  # type: ignore[index]
    start_column = [field.name for field in fields(Task)].index("start")
    rows_by_rank = [rows_of(rank) for rank in range(len(counts))]
    rows = heapq.merge(*rows_by_rank, key=itemgetter(start_column))
    with h5py.File(path, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        file["node_of_rank"] = np.array(node_of_rank)
        tasks = file.create_dataset("tasks", (sum(counts),), columns)
        for first in range(0, len(tasks), _ROWS_AT_ONCE):
            tasks[first : first + _ROWS_AT_ONCE] = np.array(list(map(tuple, islice(rows, _ROWS_AT_ONCE))), columns)


@dataclass(frozen=True)
class StoredTasks:
    """The tasks in a trace.h5. Each pass over them reads the file again."""

    path: Path

    def __iter__(self) -> Iterator[Task]:
        try:
            file = h5py.File(self.path, "r", locking=False)
        except OSError as error:
            raise MpirnaError(f"{self.path}: it is missing or damaged. Run the command that wrote it again.") from error
        with file:
            if file.attrs["format_version"] > FORMAT_VERSION:
                raise MpirnaError(f"{self.path}: a later mpirna wrote this trace. Upgrade mpirna to read it.")
            for first in range(0, len(file["tasks"]), _ROWS_AT_ONCE):
                rows = file["tasks"][first : first + _ROWS_AT_ONCE].tolist()
                yield from (Task(stage.decode(), name.decode(), *rest) for stage, name, *rest in rows)


def read_trace(path: Path) -> list[Task]:
    return list(StoredTasks(path))
