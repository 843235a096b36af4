"""What the user sees during a run: a bar with the time left on a terminal, and plain lines anywhere else."""

import os
import sys
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn
from rich.progress import Progress as Bar

SECONDS_BETWEEN_LINES = 60
SECONDS_BEFORE_ESTIMATE = 2
NAMES_IN_A_MESSAGE = 5
_SHARE_BEFORE_ESTIMATE = 0.01


class Notice(NamedTuple):
    """A warning."""

    text: str
    samples: tuple[str, ...] = ()
    """The names of the samples that it is about."""

    def __str__(self) -> str:
        return f"{some_names(self.samples)}: {self.text}" if self.samples else self.text


def some_names(names: Sequence[str]) -> str:
    """Return the first few names for a message, and say how many more there are."""
    shown = ", ".join(names[:NAMES_IN_A_MESSAGE])
    more = len(names) - NAMES_IN_A_MESSAGE
    return f"{shown} and {more:,} more" if more > 0 else shown


class Progress:
    """The progress of every rank but the first. It shows nothing itself, and passes warnings to the first rank."""

    def __init__(self) -> None:
        self.post: Callable[[Notice | str], None] = self.show
        """The function that gets a warning or a message to the first rank."""
        self.forwards_messages = False
        """Whether this rank's messages go to the first rank, as those of a team's first rank do."""
        self.warnings: dict[str, dict[str, None]] = {}
        """Each warning that was shown, with its samples. Only the first rank has any."""

    def log_to(self, log: Path) -> None:
        """Write all messages to this file too, including those that came before."""

    def plan(self, work: Mapping[str, Mapping[str, float]]) -> None:
        """Start the progress of this work.

        `work` has each sample's tasks in order, with their expected shares of the run. The key "" is for the tasks of
        all samples together.
        """

    def focus_on(self, sample: str) -> None:
        """Take the updates that follow as this sample's."""

    def follow(self, samples: Collection[str]) -> None:
        """Expect updates only of these samples, and let them stand for all."""

    def say(self, message: str) -> None:
        """Show a message, if this is the first rank of the job or of a team."""
        if self.forwards_messages:
            self.post(message)

    def update(self, stage: str, done: float) -> None:
        """Note that the share `done` of this stage is finished, for the sample in focus."""

    def close(self) -> None:
        """Take the bar off the terminal."""

    def warn(self, text: str, samples: Sequence[str] = ()) -> None:
        """Give a warning. One rank or all may call this, since the same warning is shown only once."""
        self.post(Notice(text, tuple(samples)))

    def show(self, notice: Notice | str) -> None:
        """Show a message, or a warning unless it was shown for all its samples before."""
        if isinstance(notice, str):
            self.say(notice)
            return
        is_new = notice.text not in self.warnings
        known_samples = self.warnings.setdefault(notice.text, {})
        new_samples = tuple(name for name in notice.samples if name not in known_samples)
        if new_samples or is_new:
            known_samples.update(dict.fromkeys(new_samples))
            self.say(f"Warning: {Notice(notice.text, new_samples)}")


class ShownProgress(Progress):
    """The first rank's progress, which goes to standard error and to the log."""

    def __init__(self) -> None:
        super().__init__()
        self._unlogged: list[str] = []
        self._started = time.monotonic()
        self._last_line = self._started
        self._work: Mapping[str, Mapping[str, float]] = {}
        self._stage = ""
        self._sample = ""
        self._done: dict[str, float] = {}
        self._total = 0.0
        self._log: Path | None = None
        self._bar: Bar | None = None
        self._work_started: float | None = None

    def log_to(self, log: Path) -> None:
        self._log = log

    def plan(self, work: Mapping[str, Mapping[str, float]]) -> None:
        self.close()
        self._work = work
        self._sample = ""
        self._done = {}
        self._work_started = None
        self._total = sum(share for shares in work.values() for share in shares.values())
        if _on_terminal():
            columns = [TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()]
            console = Console(stderr=True, force_terminal=True)
            self._bar = Bar(*columns, TextColumn("{task.fields[left]}"), console=console, transient=True)
            self._bar.add_task("", total=1, left="")
            self._bar.start()

    def focus_on(self, sample: str) -> None:
        self._sample = sample

    def follow(self, samples: Collection[str]) -> None:
        followed = {"", *self._done, *samples}
        self._total = sum(sum(self._work.get(name, {}).values()) for name in followed)

    def say(self, message: str) -> None:
        self._line(message, shown=True)

    def update(self, stage: str, done: float) -> None:
        share_of_stage = self._work.get(self._sample, {})
        if stage not in share_of_stage:
            return
        now = time.monotonic()
        shares = list(share_of_stage.values())
        index = list(share_of_stage).index(stage)
        reached = sum(shares[:index]) + done * shares[index]
        self._done[self._sample] = max(reached, self._done.get(self._sample, 0))
        overall = sum(self._done.values()) / (self._total or 1)

        # One entry of the work is for all samples together.
        has_several_samples = len(self._work) > 2
        label = f"{self._sample}, {stage}" if self._sample and has_several_samples else stage
        self._work_started = self._work_started or now
        elapsed = now - self._work_started
        time_left = ""
        if overall > _SHARE_BEFORE_ESTIMATE and elapsed > SECONDS_BEFORE_ESTIMATE:
            time_left = f"about {_clock(elapsed * (1 - overall) / overall)} left"

        if self._bar:
            self._bar.update(self._bar.task_ids[0], description=label, completed=overall, left=time_left)
        if label != self._stage or now - self._last_line > SECONDS_BETWEEN_LINES:
            self._stage = label
            self._last_line = now
            message = f"{label}: {overall:.0%} of the run done"
            if time_left:
                message += f", {time_left}"
            self._line(message, shown=not self._bar)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def _line(self, message: str, shown: bool) -> None:
        """Log the message with the time since the start, and print it too if it is to be `shown`."""
        line = f"[{_clock(time.monotonic() - self._started)}] {message}"
        self._unlogged.append(f"{line}\n")
        if self._log:
            with self._log.open("a", encoding="utf-8", errors="replace") as log:
                log.writelines(self._unlogged)
            self._unlogged.clear()
        if shown and self._bar:
            self._bar.console.out(line, highlight=False)
        elif shown:
            print(line, file=sys.stderr, flush=True)


def _clock(seconds: float) -> str:
    """Return the time as H:MM:SS."""
    return str(timedelta(seconds=round(seconds)))


def _on_terminal() -> bool:
    """Tell whether messages go to a terminal. mpirun gives its ranks pipes, so there mpirun's stderr is what counts."""
    with suppress(OSError):
        parent = Path(f"/proc/{os.getppid()}")
        if (parent / "comm").read_text().strip() in ("mpirun", "mpiexec", "orterun", "prterun"):
            return str((parent / "fd/2").readlink()).startswith(("/dev/pts/", "/dev/tty"))
    return sys.stderr.isatty()
