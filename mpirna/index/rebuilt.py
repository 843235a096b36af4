"""An index for the second pass that stock STAR writes anew, with the junctions of the first."""

import shutil
from collections.abc import Callable
from pathlib import Path

from mpirna.formats.star.index import StarIndex
from mpirna.index.in_memory import INSERT_TASK
from mpirna.index.shared import SharedIndex
from mpirna.parallel.broadcast import broadcast_folder
from mpirna.runtime.job import Job
from mpirna.tools.star import Star


class RebuiltIndex(SharedIndex):
    """The index of `--insertion star`. Its files go to every node's scratch, and from there into memory."""

    def __init__(self, table: Callable[[], str], first: Path, star: Star, job: Job) -> None:
        """Take the folder `first` of the first pass's index, and `table`, which gives the first rank the junctions."""
        super().__init__(job.node_scratch / "second-pass", None, star, job)
        self._table = table
        self._first = StarIndex(first)
        self._star = star

    def __enter__(self) -> Path:
        job = self._job
        if not self._open_blocks:
            job.world.once(job.traced(INSERT_TASK, self._write))
            job.traced("send index", lambda: broadcast_folder(job.world, self.folder))()
        return super().__enter__()

    def _write(self) -> None:
        """Let STAR write the index with the junctions inserted. Only the first rank calls this."""
        world = self._job.world
        file = self._job.rank_scratch / "inserted.SJ.out.tab"
        file.write_text(self._table())
        self._job.trace.count(self._first.memory_bytes)
        world.wait_through(self._star.insert_junctions(self._first, file, self.folder, world.node.cores))

    def _load(self) -> None:
        super()._load()
        if self._star.is_shared:
            self._job.world.node.once(StarIndex(self.folder).drop_large_files)

    def _unload(self) -> None:
        super()._unload()
        self._job.world.node.once(lambda: shutil.rmtree(self.folder))
