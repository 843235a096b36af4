"""What every stage works with: the ranks, the launcher, scratch, the trace and progress."""

import errno
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from mpirna.errors import MpirnaError
from mpirna.parallel.backlog import Backlog
from mpirna.parallel.mailbox import Mailbox
from mpirna.parallel.world import World
from mpirna.report.progress import Notice, Progress
from mpirna.report.trace import Trace
from mpirna.report.usage import UsageMeter
from mpirna.runtime.limits import Limits
from mpirna.runtime.roles import Roles
from mpirna.runtime.teams import Seconds, Teams
from mpirna.tools.launcher import Launcher
from mpirna.tools.node.leftovers import clean_up_after_killed_jobs
from mpirna.tools.node.machine import scratch_base

T = TypeVar("T")

MIN_FREE_BYTES = 4 << 20
SECONDS_BETWEEN_LOOKS = 0.1


class Job:
    def __init__(
        self,
        world: World,
        launcher: Launcher,
        progress: Progress,
        limits: Limits,
        scratch: Path | None,
        at_exit: ExitStack,
    ) -> None:
        self.world, self.launcher, self.progress, self.limits, self.at_exit = world, launcher, progress, limits, at_exit
        launcher.wait, launcher.warn = world.wait_until, progress.warn
        self._mailbox, progress.warnings = Mailbox(world, progress.show), {}
        progress.post = self._mailbox.post
        self._disks: dict[Path, str] = {}
        """The folders that this rank has written in, with the flag that chooses each."""
        at_exit.push(self._name_full_disk)
        if removed := world.node.once(lambda: list(clean_up_after_killed_jobs())):
            progress.say(f"Removed what a killed job left on this node: {', '.join(removed)}")
        self.node_scratch = world.node.once(
            lambda: self.temporary_folder(scratch_base(scratch), "mpirna-", "--scratch")
        )
        launcher.remove_at_exit(self.node_scratch)
        self.writes_in(self.node_scratch.parent, "--scratch")
        self.rank_scratch = self.node_scratch / f"rank{world.rank}"
        self.rank_scratch.mkdir()
        self._next_look = 0.0
        launcher.check_room = self._check_room
        world.monitor.callbacks.append(self._watch_room)
        at_exit.callback(world.monitor.callbacks.remove, self._watch_room)
        world.barrier()
        self._meter = UsageMeter(launcher.process.pid)
        self._earlier_cpu = 0.0
        self.trace = Trace(world.rank, lambda: self._meter.read(launcher.last_start), self.rank_scratch / "trace")
        self.backlog = Backlog(world)
        self.roles = Roles(world, self.backlog, progress, self.node_scratch)

    def next_job(self) -> "Job":
        """For another command on the same ranks: it has scratch and a trace of its own."""
        self._mailbox.close()
        job = Job(self.world, self.launcher, self.progress, self.limits, self.node_scratch.parent, self.at_exit)
        job._earlier_cpu = job.cpu_seconds()
        return job

    @contextmanager
    def in_teams(self, samples: Mapping[int, int], seconds: Seconds, team_nodes: int | None) -> Iterator[list[int]]:
        """Within the block `world` is this rank's team. It gives the team's `samples`, which come with their sizes."""
        numbers, world = list(samples), self.world
        teams = Teams.plan(list(samples.values()), list(map(len, world.nodes)), seconds, team_nodes)
        if len(teams.nodes) == 1:
            yield numbers
            return
        with world.as_team(team := teams.of_node(world.node_number)):
            self.progress.is_heard = world.is_first
            try:
                yield [numbers[place] for place in teams.samples[team]]
            finally:
                self.progress.is_heard = False

    def gather_warnings(self) -> list[Notice]:
        """All ranks' warnings so far, on the first. Collective."""
        self._mailbox.deliver_all()
        return [Notice(text, tuple(samples)) for text, samples in self.progress.warnings.items()]

    def writes_in(self, folder: Path, flag: str) -> None:
        self._disks[folder] = flag

    def cpu_seconds(self) -> float:
        """Of this rank and its tools."""
        return self._meter.read(time.monotonic()).cpu - self._earlier_cpu

    def temporary_folder(self, parent: Path, prefix: str, flag: str) -> Path:
        """A private folder that is removed when this rank ends, however it ends."""
        try:
            parent.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).resolve()
        except OSError as error:
            raise MpirnaError(f"{parent}: cannot write there ({error.strerror}). Choose another {flag}.") from error
        self.launcher.remove_at_exit(folder)
        self.writes_in(parent, flag)
        return folder

    def scratch_of(self, sample: int) -> Path:
        """The node's folder for one sample's batches, which goes when the sample is finished."""
        return self.node_scratch / f"sample{sample}"

    def log_of(self, tool: str) -> Path:
        """This rank's part of OUT/logs/TOOL.log."""
        return self.rank_scratch / f"{tool}.log"

    def tasks(
        self, stage: str, items: Sequence[T], name: Callable[[T], str] = str, takes_part: bool = True
    ) -> Iterator[T]:
        """This rank's share of its node's `items`, taken one at a time as it becomes free."""
        queue = self.world.node.share_out(items, takes_part and self.roles.works)
        return self._traced(stage, queue, len(items), name)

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

    def _watch_room(self) -> bool:
        if time.monotonic() > self._next_look:
            self._next_look = time.monotonic() + SECONDS_BETWEEN_LOOKS
            self._check_room()
        return False

    def _check_room(self) -> None:
        """STAR and GATK can lose what they write to a full disk, and still report success."""
        if shutil.disk_usage(self.node_scratch.parent).free < MIN_FREE_BYTES:
            raise self._full(self.node_scratch.parent)

    def _name_full_disk(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Before the clean-up frees it. Libraries and tools fail on a full disk in many ways that do not name it."""
        if isinstance(error, Exception):
            usage = {folder: shutil.disk_usage(folder) for folder in self._disks if folder.exists()}
            free = {folder: own.free for folder, own in usage.items() if own.total}
            is_told = any(getattr(cause, "errno", 0) == errno.ENOSPC for cause in (error, error.__cause__))
            if free and (is_told or min(free.values()) < MIN_FREE_BYTES):
                raise self._full(min(free, key=free.__getitem__)) from error

    def _full(self, folder: Path) -> MpirnaError:
        return MpirnaError(f"{folder}: No space left on device. Make room, or choose another {self._disks[folder]}.")
