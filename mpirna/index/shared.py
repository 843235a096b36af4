"""An aligner's index in each node's memory."""

from pathlib import Path

from mpirna.errors import MpirnaError
from mpirna.runtime.job import Job
from mpirna.tools.aligner import Aligner
from mpirna.tools.node import shared_memory

LOAD_TASK = "load index"


class SharedIndex:
    """`with` gives the folder by which the aligner finds it. It stays loaded until the outermost block ends.

    All its methods are collective.
    """

    def __init__(self, folder: Path, gtf: Path | None, aligner: Aligner, job: Job) -> None:
        self.folder, self._gtf, self._aligner, self._job = folder, gtf, aligner, job
        self._open_blocks = 0
        self._keys, self._segments = list[int](), list[int]()

    def __enter__(self) -> Path:
        if not self._open_blocks:
            self._view = self._job.world.node.once(lambda: self._aligner.open_index(self.folder, self._gtf))
            self._keys = self._aligner.segment_keys(self._view)
            self._job.launcher.guard_segments(self._keys)
            self._job.world.node.barrier()  # No rank may note the id of a first attempt's segment.
            self._load()
        self._check_segments()
        self._open_blocks += 1
        return self._view

    def __exit__(self, error: object, *_: object) -> None:
        self._open_blocks -= 1
        if not (error or self._open_blocks):
            self._unload()

    def _load(self) -> None:
        node = self._job.world.node

        def load() -> None:
            with self._job.trace.task(LOAD_TASK) as task:
                node.wait_through(self._aligner.load_index(self._view))
                task.size = sum(segment.size for segment in shared_memory.segments() if segment.key in self._keys)
                for segment in shared_memory.ids_of(self._keys):
                    shared_memory.make_private(segment)

        node.once(load)
        self._note_segments()

    def _note_segments(self) -> None:
        self._segments = shared_memory.ids_of(self._keys)
        self._job.launcher.guard_segments(self._keys)

    def _check_segments(self) -> None:
        if shared_memory.ids_of(self._keys) != self._segments:
            raise MpirnaError(
                "The index was removed from shared memory during the run. systemd does that at logout "
                "(RemoveIPC): stay logged in, or run under a batch system."
            )

    def _unload(self) -> None:
        self._check_segments()
        self._job.world.node.barrier()
        self._job.world.node.once(lambda: shared_memory.remove(self._keys))
        self._job.launcher.release_segments(self._keys)
