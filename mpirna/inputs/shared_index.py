"""An aligner's index in each node's memory."""

from functools import cached_property
from pathlib import Path

from mpirna.errors import MpirnaError
from mpirna.parallel.backlog import SideWork, Waits
from mpirna.runtime.job import Job
from mpirna.tools.aligner import Aligner
from mpirna.tools.node import shared_memory


class SharedIndex:
    """`with` gives the folder by which the aligner finds it. It stays loaded until the outermost block ends.

    All its methods are collective.
    """

    def __init__(self, folder: Path, gtf: Path | None, aligner: Aligner, job: Job) -> None:
        self._folder, self._gtf, self._aligner, self._job = folder, gtf, aligner, job
        self._open_blocks = 0
        self._segments: list[int] = []

    def start_loading(self) -> None:
        """Early, so that other work can be done until the index is needed."""
        _ = self._loading

    def __enter__(self) -> Path:
        view, keys, loading = self._loading
        if not self._open_blocks:
            node = self._job.world.node
            node.once(lambda: node.wait_until(loading.is_done))
            self._segments = shared_memory.ids_of(keys)
            self._job.launcher.guard_segments(keys)
            self._after_loading()
        self._open_blocks += 1
        return view

    def __exit__(self, error: object, *_: object) -> None:
        self._open_blocks -= 1
        if not (error or self._open_blocks):
            self._unload()

    @cached_property
    def _loading(self) -> tuple[Path, list[int], SideWork]:
        self._before_loading()
        job, node = self._job, self._job.world.node
        view = node.once(lambda: self._aligner.open_index(self._folder, self._gtf))
        keys = self._aligner.segment_keys(view)
        job.launcher.guard_segments(keys)
        node.barrier()  # No rank may note the id of a first attempt's segment.

        def load() -> Waits:
            with job.trace.task("load index", on_the_side=True) as task:
                yield from self._aligner.load_index(view)
                task.size = sum(segment.size for segment in shared_memory.segments() if segment.key in keys)
                for segment in shared_memory.ids_of(keys):
                    shared_memory.make_private(segment)

        return view, keys, SideWork(load() if node.is_first else iter(()), job.world)

    def _before_loading(self) -> None:
        """For an index that has to be made first."""

    def _after_loading(self) -> None:
        """For an index whose files can then go."""

    def _unload(self) -> None:
        node, keys = self._job.world.node, self._loading[1]
        if shared_memory.ids_of(keys) != self._segments:
            raise MpirnaError(
                "The index was removed from shared memory during the run. systemd does that at logout "
                "(RemoveIPC): stay logged in, or run under a batch system."
            )
        node.barrier()
        node.once(lambda: shared_memory.remove(keys))
        self._job.launcher.release_segments(keys)
        del self._loading
