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
"""The first rank holds so many of each rank's while it merges them."""
_ROWS_AT_ONCE = 50_000


@dataclass
class Task:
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
        self.folder, self.stored, self.most_memory = folder, 0, 0
        self._latest, self._unfinished, self._journal = list[Task](), 0, JournalWriter(folder)
        self._counted = Task("", "", rank, 0)
        self._rank, self._read_usage, self._origin = rank, read_usage, time.monotonic()

    def now(self) -> float:
        return time.monotonic() - self._origin

    @contextmanager
    def task(self, stage: str, name: str = "", on_the_side: bool = False) -> Iterator[Task]:
        if len(self._latest) >= BATCH_TASKS and not self._unfinished:
            self.store()
        task, before = Task(stage, name, self._rank, self.now(), self.now()), self._read_usage()
        self._latest.append(task)
        self._counted = self._counted if on_the_side else task
        self._unfinished += 1
        try:
            yield task
        finally:
            self._unfinished -= 1
        cpu, task.rank_memory, task.tool_memory = self._read_usage()
        task.end, task.cpu = self.now(), max(cpu - before.cpu, 0.0)
        self.most_memory = max(self.most_memory, task.rank_memory + task.tool_memory)

    def count(self, size: int) -> None:
        """Add to the size of the task under way, not counting those on the side."""
        self._counted.size += size

    def store(self) -> None:
        while self._latest:
            rows = [list(vars(task).values()) for task in self._latest[:BATCH_TASKS]]
            self._journal.append({f"{self._rank} {self.stored}": json.dumps(rows, default=int).encode()})
            self.stored += len(rows)
            del self._latest[:BATCH_TASKS]


def write_trace(path: Path, journal: Journal, counts: Sequence[int], node_of_rank: Sequence[int]) -> None:
    """`journal` has what all ranks have stored, and `counts` how many tasks each."""

    def rows_of(rank: int) -> Iterator[list[Any]]:
        done = 0
        while done < counts[rank]:
            if f"{rank} {done}" not in journal:
                raise LostWorkError(f"the trace lacks tasks of rank {rank}")
            yield from (rows := json.loads(journal[f"{rank} {done}"]))
            done += len(rows)

    kinds = {str: h5py.string_dtype(), int: np.int64, float: np.float64}
    columns = np.dtype([(field.name, kinds[field.type]) for field in fields(Task)])  # type: ignore[index]
    rows = heapq.merge(*map(rows_of, range(len(counts))), key=itemgetter(list(columns.fields or ()).index("start")))
    with h5py.File(path, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        file["node_of_rank"] = np.array(node_of_rank)
        tasks = file.create_dataset("tasks", (sum(counts),), columns)
        for at in range(0, len(tasks), _ROWS_AT_ONCE):
            tasks[at : at + _ROWS_AT_ONCE] = np.array(list(map(tuple, islice(rows, _ROWS_AT_ONCE))), columns)


@dataclass(frozen=True)
class StoredTasks:
    """Those of a trace.h5, which each pass over them reads again."""

    path: Path

    def __iter__(self) -> Iterator[Task]:
        try:
            file = h5py.File(self.path, "r", locking=False)
        except OSError as error:
            raise MpirnaError(f"{self.path}: it is missing or damaged. Run the command that wrote it again.") from error
        with file:
            if file.attrs["format_version"] > FORMAT_VERSION:
                raise MpirnaError(f"{self.path}: a later mpirna wrote this trace. Upgrade mpirna to read it.")
            for at in range(0, len(file["tasks"]), _ROWS_AT_ONCE):
                rows = file["tasks"][at : at + _ROWS_AT_ONCE].tolist()
                yield from (Task(stage.decode(), name.decode(), *rest) for stage, name, *rest in rows)


def read_trace(path: Path) -> list[Task]:
    return list(StoredTasks(path))
