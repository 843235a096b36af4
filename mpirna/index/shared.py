"""An aligner's index in each node's memory."""

from pathlib import Path

from mpirna.errors import MpirnaError
from mpirna.runtime.job import Job
from mpirna.tools.aligner import Aligner
from mpirna.tools.node import shared_memory

LOAD_TASK = "load index"


class SharedIndex:
    """An index that stays loaded until the outermost `with` block ends.

    A `with` block gives the folder by which the aligner finds the index. All methods are collective.
    """

    def __init__(self, folder: Path, gtf: Path | None, aligner: Aligner, job: Job) -> None:
        self.folder = folder
        self._gtf = gtf
        self._aligner = aligner
        self._job = job
        self._open_blocks = 0
        self._keys: list[int] = []
        self._segment_ids: list[int] = []

    def __enter__(self) -> Path:
        if not self._open_blocks:
            self._view = self._job.world.node.once(lambda: self._aligner.open_index(self.folder, self._gtf))
            self._keys = self._aligner.segment_keys(self._view)
            self._job.launcher.guard_segments(self._keys)
            # No rank may note the id of a first attempt's segment.
            self._job.world.node.barrier()
            self._load()
        self._check_segments()
        self._open_blocks += 1
        return self._view

    def __exit__(self, error: object, *_: object) -> None:
        self._open_blocks -= 1
        if not (error or self._open_blocks):
            self._unload()

    def _load(self) -> None:
        """Let one rank of each node have the aligner load the index."""
        node = self._job.world.node

        def load() -> None:
            with self._job.trace.task(LOAD_TASK) as task:
                node.wait_through(self._aligner.load_index(self._view))
                task.size = sum(segment.size for segment in shared_memory.segments() if segment.key in self._keys)
                for segment_id in shared_memory.ids_of(self._keys):
                    shared_memory.make_private(segment_id)

        node.once(load)
        self._note_segments()

    def _note_segments(self) -> None:
        """Remember the ids of the loaded segments, and have the launcher guard them."""
        self._segment_ids = shared_memory.ids_of(self._keys)
        self._job.launcher.guard_segments(self._keys)

    def _check_segments(self) -> None:
        """Raise an error if the segments are no longer the ones that were loaded."""
        if shared_memory.ids_of(self._keys) != self._segment_ids:
            raise MpirnaError(
                "The index was removed from shared memory during the run. systemd does that at logout "
                "(RemoveIPC): stay logged in, or run under a batch system."
            )

    def _unload(self) -> None:
        """Remove the segments, once all of the node's ranks are through with them."""
        self._check_segments()
        self._job.world.node.barrier()
        self._job.world.node.once(lambda: shared_memory.remove(self._keys))
        self._job.launcher.release_segments(self._keys)
