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
from mpirna.runtime.allocator import release_freed_memory
from mpirna.runtime.limits import Limits
from mpirna.runtime.roles import Roles
from mpirna.runtime.teams import Seconds, Teams
from mpirna.tools.launcher import Launcher
from mpirna.tools.node.leftovers import clean_up_after_killed_jobs
from mpirna.tools.node.machine import scratch_base

T = TypeVar("T")

MIN_FREE_BYTES = 4 << 20
"""A disk with less free space than this counts as full."""
DISK_CHECK_SECONDS = 0.1
"""The least time between two checks of the free space on scratch while a rank waits."""


class Job:
    """One rank's view of a running command: the other ranks, its tools, its scratch, its trace and its messages.

    All ranks must construct it together.
    """

    def __init__(
        self,
        world: World,
        launcher: Launcher,
        progress: Progress,
        limits: Limits,
        scratch: Path | None,
        at_exit: ExitStack,
    ) -> None:
        self.world = world
        self.launcher = launcher
        self.progress = progress
        self.limits = limits
        self.at_exit = at_exit

        launcher.wait = world.wait_until
        launcher.warn = progress.warn
        self._mailbox = Mailbox(world, progress.show)
        progress.warnings = {}
        progress.post = self._mailbox.post

        self._disks: dict[Path, str] = {}
        """The folders that this rank has written in, with the flag that chooses each."""
        at_exit.push(self._name_full_disk)

        removed = world.node.once(lambda: list(clean_up_after_killed_jobs()))
        if removed:
            progress.say(f"Removed what a killed job left on this node: {', '.join(removed)}")
        self.node_scratch = world.node.once(
            lambda: self.temporary_folder(scratch_base(scratch), "mpirna-", "--scratch")
        )
        launcher.remove_at_exit(self.node_scratch)
        self.writes_in(self.node_scratch.parent, "--scratch")
        self.rank_scratch = self.node_scratch / f"rank{world.rank}"
        self.rank_scratch.mkdir()

        self._next_room_check = 0.0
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
        """Return a job for another command on the same ranks, with scratch and a trace of its own. Collective."""
        self._mailbox.close()
        job = Job(self.world, self.launcher, self.progress, self.limits, self.node_scratch.parent, self.at_exit)
        job._earlier_cpu = job.cpu_seconds()
        return job

    @contextmanager
    def in_teams(self, samples: Mapping[int, int], seconds: Seconds, team_nodes: int | None) -> Iterator[list[int]]:
        """Split the nodes into teams, and yield the numbers of the samples that this rank's team takes. Collective.

        `samples` has each sample's input bytes, by number. Within the block, `world` is only this rank's team.
        """
        numbers = list(samples)
        world = self.world
        node_ranks = [len(ranks) for ranks in world.nodes]
        teams = Teams.plan(list(samples.values()), node_ranks, seconds, team_nodes)
        if len(teams.nodes) == 1:
            yield numbers
            return
        team = teams.of_node(world.node_number)
        with world.as_team(team):
            self.progress.forwards_messages = world.is_first
            try:
                yield [numbers[index] for index in teams.samples[team]]
            finally:
                self.progress.forwards_messages = False

    def gather_warnings(self) -> list[Notice]:
        """Return all ranks' warnings so far. Only the first rank gets them. Collective."""
        self._mailbox.deliver_all()
        return [Notice(text, tuple(samples)) for text, samples in self.progress.warnings.items()]

    def writes_in(self, folder: Path, flag: str) -> None:
        """Note that this rank writes in a folder, so that an error can name it and its flag if its disk fills up."""
        self._disks[folder] = flag

    def cpu_seconds(self) -> float:
        """Return the CPU time that this rank and its tools have used in this job."""
        return self._meter.read(time.monotonic()).cpu - self._earlier_cpu

    def temporary_folder(self, parent: Path, prefix: str, flag: str) -> Path:
        """Make and return a private folder that is removed when this rank ends, however it ends.

        `flag` is the option that chooses `parent`, for error messages.
        """
        try:
            parent.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).resolve()
        except OSError as error:
            raise MpirnaError(f"{parent}: cannot write there ({error.strerror}). Choose another {flag}.") from error
        self.launcher.remove_at_exit(folder)
        self.writes_in(parent, flag)
        return folder

    def scratch_of(self, sample: int) -> Path:
        """Return the node's folder for one sample's batches, which is removed when the sample is finished."""
        return self.node_scratch / f"sample{sample}"

    def log_of(self, tool: str) -> Path:
        """Return the file with this rank's part of OUT/logs/TOOL.log."""
        return self.rank_scratch / f"{tool}.log"

    def tasks(
        self, stage: str, items: Sequence[T], name: Callable[[T], str] = str, takes_part: bool = True
    ) -> Iterator[T]:
        """Return an iterator over this rank's share of its node's `items`. It takes one whenever it becomes free.

        All of the node's ranks must pass the same items and exhaust the iterator. A rank that takes no part gets none.
        """
        release_freed_memory()
        queue = self.world.node.share_out(items, takes_part and self.roles.works)
        return self._traced(stage, queue, len(items), name)

    def _traced(self, stage: str, queue: Iterable[tuple[int, T]], count: int, name: Callable[[T], str]) -> Iterator[T]:
        """Yield the queue's items. The work on each is shown as progress, and traced as a task."""
        for index, item in queue:
            self.progress.update(stage, index / count)
            with self.trace.task(stage, name(item)):
                yield item

    def traced(self, stage: str, work: Callable[[], T]) -> Callable[[], T]:
        """Return a function that does `work`, and traces it as a task of its own."""

        def task() -> T:
            release_freed_memory()
            self.progress.update(stage, 0)
            with self.trace.task(stage):
                return work()

        return task

    def _watch_room(self) -> bool:
        """Check the free space from time to time. As a monitor's callback, it returns False: it moves no data."""
        if time.monotonic() > self._next_room_check:
            self._next_room_check = time.monotonic() + DISK_CHECK_SECONDS
            self._check_room()
        return False

    def _check_room(self) -> None:
        """Fail if scratch is full. STAR and GATK can lose what they write to a full disk, and still report success."""
        if shutil.disk_usage(self.node_scratch.parent).free < MIN_FREE_BYTES:
            raise self._full_disk_error(self.node_scratch.parent)

    def _name_full_disk(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """If the job fails while a disk is full, raise an error that names the disk.

        Libraries and tools fail on a full disk in many ways that do not name it. This is an exit handler, which must
        run before the clean-up frees the space.
        """
        if not isinstance(error, Exception):
            return
        usages = {folder: shutil.disk_usage(folder) for folder in self._disks if folder.exists()}
        free_bytes = {folder: usage.free for folder, usage in usages.items() if usage.total}
        says_no_space = any(getattr(cause, "errno", 0) == errno.ENOSPC for cause in (error, error.__cause__))
        if free_bytes and (says_no_space or min(free_bytes.values()) < MIN_FREE_BYTES):
            fullest = min(free_bytes, key=lambda folder: free_bytes[folder])
            raise self._full_disk_error(fullest) from error

    def _full_disk_error(self, folder: Path) -> MpirnaError:
        return MpirnaError(f"{folder}: No space left on device. Make room, or choose another {self._disks[folder]}.")
