"""Resumable work in parts, each of which is a stretch of the genome."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from mpirna.errors import check_balance
from mpirna.formats.state.journal import Journal, entry_name
from mpirna.parallel.ranks import Waits
from mpirna.runtime.job import Job


class Parts:
    """The parts of one stage's work, whose results go into a journal that outlives the run.

    1. The stage plans the parts from its data alone, so that every run plans the same.
    2. Making this object finds the parts that an earlier run has finished.
    3. Each node queues its share of the others. Ranks do them whenever they would idle.
    4. A part's last entry in the journal tells that it is done.
    5. `wait` returns when all nodes' parts are done.
    6. The first rank calls `close`, which checks that none is missing, and joins their results.
    """

    def __init__(self, folder: Path, last_entry: str, planned: Sequence[range], task: str, job: Job) -> None:
        """Find the finished parts, whose last entries are of the kind `last_entry`. Collective."""
        self.folder = folder
        self._names = {part: entry_name(last_entry, part) for part in planned}
        self._last_entry = last_entry
        self._task = task
        self._job = job
        self.finished = job.world.once(self._find_finished)

    def share_of_node(self) -> list[range]:
        """Return this node's share of the unfinished parts, for work whose input every node can read."""
        world = self._job.world
        unfinished = [part for part in self._names if part not in self.finished]
        return unfinished[world.node_number :: len(world.nodes)]

    def queue(self, tasks: Iterable[Callable[[], Waits]]) -> None:
        """Queue this node's parts. Collective."""
        self._job.backlog.add(str(self.folder), list(tasks))

    def wait(self) -> None:
        """Work on the parts until all are done. Collective."""
        self._job.backlog.finish(str(self.folder), partial(self._job.progress.update, self._task))

    def close(self, what: str) -> Path:
        """Leave one file with all parts, and return it. The stage's journals for other settings are removed."""
        file = Journal(self.folder).compact()
        entries = Journal(self.folder)
        found = sum(name in entries for name in self._names.values())
        check_balance(what, {"stretches of the genome were planned": len(self._names), "gathered": found})
        marker = self.folder.name.partition("-")[0]
        for other in set(self.folder.parent.glob(f"{marker}-*")) - {self.folder}:
            shutil.rmtree(other)
        return file

    def _find_finished(self) -> set[range]:
        """Return the finished parts. A journal of another plan is removed, since its parts would overlap these."""
        stored = {name for name in Journal(self.folder) if name.startswith(f"{self._last_entry} ")}
        # An empty stretch holds only a header.
        stored.discard(entry_name(self._last_entry, range(0)))
        if stored <= set(self._names.values()):
            return {part for part, name in self._names.items() if name in stored}
        shutil.rmtree(self.folder)
        return set()
