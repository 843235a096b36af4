"""trace.h5: every task's rank, start, end, CPU time and memory."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, fields
from pathlib import Path

import h5py
import numpy as np

from mpirna.errors import MpirnaError
from mpirna.report.usage import Usage

FORMAT_VERSION = 1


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
    def __init__(self, rank: int, read_usage: Callable[[], Usage]) -> None:
        self.tasks: list[Task] = []
        self._counted = Task("", "", rank, 0)
        self._rank, self._read_usage, self._origin = rank, read_usage, time.monotonic()

    def now(self) -> float:
        return time.monotonic() - self._origin

    @contextmanager
    def task(self, stage: str, name: str = "", on_the_side: bool = False) -> Iterator[Task]:
        task, before = Task(stage, name, self._rank, self.now(), self.now()), self._read_usage()
        self.tasks.append(task)
        self._counted = self._counted if on_the_side else task
        yield task
        cpu, task.rank_memory, task.tool_memory = self._read_usage()
        task.end, task.cpu = self.now(), max(cpu - before.cpu, 0.0)

    def count(self, size: int) -> None:
        """Add to the size of the task under way, not counting those on the side."""
        self._counted.size += size


def write_trace(path: Path, tasks: Sequence[Task], node_of_rank: Sequence[int]) -> None:
    kinds = {str: h5py.string_dtype(), int: np.int64, float: np.float64}
    columns = [(field.name, kinds[field.type]) for field in fields(Task)]  # type: ignore[index]
    with h5py.File(path, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        file["node_of_rank"] = np.array(node_of_rank)
        file["tasks"] = np.array([astuple(task) for task in sorted(tasks, key=lambda task: task.start)], columns)


def read_trace(path: Path) -> list[Task]:
    try:
        file = h5py.File(path, "r", locking=False)
    except OSError as error:
        raise MpirnaError(f"{path}: it is missing or damaged. Run the command that wrote it again.") from error
    with file:
        if file.attrs["format_version"] > FORMAT_VERSION:
            raise MpirnaError(f"{path}: a later mpirna wrote this trace. Upgrade mpirna to read it.")
        return [Task(stage.decode(), name.decode(), *rest) for stage, name, *rest in file["tasks"][:].tolist()]
