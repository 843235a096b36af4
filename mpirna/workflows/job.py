"""What every stage works with: the ranks, the launcher, scratch, the trace and progress."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import psutil

from mpirna.errors import MpirnaError
from mpirna.parallel.backlog import Backlog
from mpirna.parallel.world import World
from mpirna.report.progress import Progress
from mpirna.report.trace import Trace
from mpirna.report.usage import UsageMeter
from mpirna.tools.launcher import Launcher
from mpirna.workflows.limits import Limits

T = TypeVar("T")


class MemoryPlan(NamedTuple):
    fits_two_indexes: bool


class Job:
    def __init__(
        self, world: World, launcher: Launcher, progress: Progress, limits: Limits, scratch: Path | None
    ) -> None:
        self.world, self.launcher, self.progress, self.limits = world, launcher, progress, limits
        launcher.wait = world.wait_until
        base = scratch or os.environ.get("SLURM_TMPDIR") or os.environ.get("TMPDIR") or "/tmp"
        self.node_scratch = world.node.once(lambda: self.temporary_folder(Path(base), "mpirna-", "--scratch"))
        launcher.remove_at_exit(self.node_scratch)
        self.rank_scratch = self.node_scratch / f"rank{world.rank}"
        self.rank_scratch.mkdir()
        world.barrier()
        self.meter = UsageMeter(launcher.process.pid)
        self.trace = Trace(world.rank, lambda: self.meter.read(launcher.last_start))
        self.backlog = Backlog(world)
        self.focus_on = progress.focus_on

    def plan_memory(self, index_bytes: int) -> None:
        self.memory = self.world.once(
            lambda: MemoryPlan(2 * index_bytes + (3 << 30) * self.world.node.size < psutil.virtual_memory().total)
        )

    def next_job(self) -> "Job":
        """For another command on the same ranks: it has scratch and a trace of its own."""
        return Job(self.world, self.launcher, self.progress, self.limits, self.node_scratch.parent)

    def temporary_folder(self, parent: Path, prefix: str, flag: str) -> Path:
        """A private folder that is removed when this rank ends, however it ends."""
        try:
            parent.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).resolve()
        except OSError as error:
            raise MpirnaError(f"{parent}: cannot write there ({error.strerror}). Choose another {flag}.") from error
        self.launcher.remove_at_exit(folder)
        return folder

    def log_of(self, tool: str) -> Path:
        """This rank's part of OUT/logs/TOOL.log."""
        return self.rank_scratch / f"{tool}.log"

    def tasks(self, stage: str, items: Sequence[T], name: Callable[[T], str] = str) -> Iterator[T]:
        """This rank's share of its node's `items`, taken one at a time as it becomes free."""
        return self._traced(stage, self.world.node.share_out(items), len(items), name)

    def _traced(self, stage: str, queue: Iterable[tuple[int, T]], count: int, name: Callable[[T], str]) -> Iterator[T]:
        for place, item in queue:
            self.progress.update(stage, place / count)
            with self.trace.task(stage, name(item)):
                yield item

    def traced(self, stage: str, work: Callable[[], T]) -> Callable[[], T]:
        """`work` as a task of its own."""

        def task() -> T:
            self.progress.update(stage, 0)
            with self.trace.task(stage):
                return work()

        return task
