"""The second pass's index: the first rank inserts the junctions, and every node gets the result."""

import hashlib
import shutil
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import cast

from mpirna.formats.star_index import StarIndex
from mpirna.formats.state.markers import Settings
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import CallSetup
from mpirna.inputs.shared_index import SharedIndex
from mpirna.parallel.backlog import SideWork, Waits
from mpirna.parallel.broadcast import broadcast_folder
from mpirna.results.checkpoints import Checkpoint
from mpirna.runner.stage import SampleStage
from mpirna.stages.align.two_pass import FoundJunctions
from mpirna.tools.star import Star

_TASK = "insert junctions"


class SecondIndex(SharedIndex):
    """Making it starts the insertion, on the side. A node holds the files of only one at a time."""

    def __init__(self, table: Callable[[], str], setup: CallSetup) -> None:
        job, self._star = setup.job, cast(Star, setup.aligner)
        super().__init__(job.node_scratch / "second-pass", None, self._star, job)

        def insert() -> Waits:
            assert setup.index_folder
            first, file = StarIndex(setup.index_folder), job.rank_scratch / "inserted.SJ.out.tab"
            file.write_text(table())
            job.progress.update(_TASK, 0)
            with job.trace.task(_TASK, on_the_side=True) as task:
                task.size = first.memory_bytes
                yield from self._star.insert_junctions(first, file, self._folder, job.world.node.cores)

        self._insertion = SideWork(insert() if job.world.is_first else iter(()), job.world)

    def is_written(self) -> bool:
        return self._job.world.once(self._insertion.is_done)

    def _before_loading(self) -> None:
        world = self._job.world
        world.once(lambda: world.wait_until(self._insertion.is_done))
        self._job.traced("send index", lambda: broadcast_folder(world, self._folder))()

    def _after_loading(self) -> None:
        if self._star.is_shared:
            self._job.world.node.once(StarIndex(self._folder).drop_large_files)

    def _unload(self) -> None:
        super()._unload()
        self._job.world.node.once(lambda: shutil.rmtree(self._folder))


class InsertJunctions(SampleStage):
    """The sample gets an index with its own junctions."""

    task, share = _TASK, 10

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._setup = setup

    def run(self, sample: Sample, checkpoint: Checkpoint, first: FoundJunctions) -> SecondIndex:
        return SecondIndex(first.table, self._setup)


class PoolJunctions(InsertJunctions):
    """All samples share one index with the junctions of them all."""

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._table, self._digest = "", "unknown until the first passes have run"

    def pool(self, first_passes: Sequence[Checkpoint]) -> None:
        """Alignments from now on depend on these junctions, if all are there. Collective."""

        def read() -> str:
            if all(checkpoint.holds(reads_all=True) for checkpoint in first_passes):
                tables = (FoundJunctions(checkpoint).table() for checkpoint in first_passes)
                sites = {line.rsplit("\t", 5)[0] for table in tables for line in table.splitlines()}
                self._table = "".join(f"{site}\n" for site in sorted(sites))
                return hashlib.sha256(self._table.encode()).hexdigest()
            return self._digest

        self._digest = self._job.world.once(read)

    def also_depends_on(self, sample: Sample) -> Settings:
        return {"the pool of junctions": self._digest}

    @cached_property
    def index(self) -> SecondIndex:
        return SecondIndex(lambda: self._table, self._setup)

    def run(self, sample: Sample, checkpoint: Checkpoint, first: FoundJunctions) -> SecondIndex:
        return self.index
