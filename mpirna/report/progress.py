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


class Notice(NamedTuple):
    """A warning."""

    text: str
    samples: tuple[str, ...] = ()
    """Those that it is about."""

    def __str__(self) -> str:
        return f"{some_names(self.samples)}: {self.text}" if self.samples else self.text


def some_names(names: Sequence[str]) -> str:
    more = len(names) - NAMES_IN_A_MESSAGE
    return ", ".join(names[:NAMES_IN_A_MESSAGE]) + (f" and {more:,} more" if more > 0 else "")


class Progress:
    """Shows nothing. It is what every rank but the first has."""

    def __init__(self) -> None:
        self.post: Callable[[Notice | str], None] = self.show
        """How a warning or a message gets to the first rank."""
        self.is_heard = False
        """Whether its messages go there, as those of a team's first rank do."""
        self.warnings: dict[str, dict[str, None]] = {}
        """On the first rank: each text that was shown, with its samples."""

    def log_to(self, log: Path) -> None:
        """All messages, from the first on."""

    def plan(self, work: Mapping[str, Mapping[str, float]]) -> None:
        """For each sample, or "" for all together, its tasks in order with their expected shares of the run."""

    def focus_on(self, sample: str) -> None:
        """Updates from now on are of this sample."""

    def follow(self, samples: Collection[str]) -> None:
        """Only these samples' updates will come, and they stand for all."""

    def say(self, message: str) -> None:
        if self.is_heard:
            self.post(message)

    def update(self, stage: str, done: float) -> None:
        pass

    def close(self) -> None:
        pass

    def warn(self, text: str, samples: Sequence[str] = ()) -> None:
        """On any rank, or on all: the same warning is shown once."""
        self.post(Notice(text, tuple(samples)))

    def show(self, notice: Notice | str) -> None:
        if isinstance(notice, str):
            return self.say(notice)
        is_new, known = notice.text not in self.warnings, self.warnings.setdefault(notice.text, {})
        if (samples := tuple(name for name in notice.samples if name not in known)) or is_new:
            known |= dict.fromkeys(samples)
            self.say(f"Warning: {Notice(notice.text, samples)}")


class ShownProgress(Progress):
    def __init__(self) -> None:
        super().__init__()
        self._unlogged: list[str] = []
        self._started = self._last_line = time.monotonic()
        self._work: Mapping[str, Mapping[str, float]] = {}
        self._stage = self._sample = ""
        self._done: dict[str, float] = {}
        self._total = 0.0
        self._log: Path | None = None
        self._bar: Bar | None = None
        self._work_started: float | None = None

    def log_to(self, log: Path) -> None:
        self._log = log

    def plan(self, work: Mapping[str, Mapping[str, float]]) -> None:
        self.close()
        self._work, self._sample, self._done, self._work_started = work, "", {}, None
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
        self._total = sum(sum(self._work.get(name, {}).values()) for name in {"", *self._done, *samples})

    def say(self, message: str) -> None:
        self._line(message, shown=True)

    def update(self, stage: str, done: float) -> None:
        if stage not in (own := self._work.get(self._sample, {})):
            return
        now, shares, place = time.monotonic(), list(own.values()), list(own).index(stage)
        reached = sum(shares[:place]) + done * shares[place]
        self._done[self._sample] = max(reached, self._done.get(self._sample, 0))
        overall = sum(self._done.values()) / (self._total or 1)
        stage = f"{self._sample}, {stage}" if self._sample and len(self._work) > 2 else stage
        self._work_started = self._work_started or now
        left = ""
        if overall > 0.01 and now - self._work_started > SECONDS_BEFORE_ESTIMATE:
            left = f"about {_clock((now - self._work_started) * (1 - overall) / overall)} left"
        if self._bar:
            self._bar.update(self._bar.task_ids[0], description=stage, completed=overall, left=left)
        if stage != self._stage or now - self._last_line > SECONDS_BETWEEN_LINES:
            self._stage, self._last_line = stage, now
            self._line(f"{stage}: {overall:.0%} of the run done" + (left and f", {left}"), shown=not self._bar)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def _line(self, message: str, shown: bool) -> None:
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
    return str(timedelta(seconds=round(seconds)))


def _on_terminal() -> bool:
    """mpirun gives its ranks pipes, so under it what counts is where its own messages go."""
    with suppress(OSError):
        parent = Path(f"/proc/{os.getppid()}")
        if (parent / "comm").read_text().strip() in ("mpirun", "mpiexec", "orterun", "prterun"):
            return str((parent / "fd/2").readlink()).startswith(("/dev/pts/", "/dev/tty"))
    return sys.stderr.isatty()
