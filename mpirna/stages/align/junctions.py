"""The second pass's index. Junctions go into the first index in memory, or STAR writes another on the first rank."""

import hashlib
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import cast

from mpirna.engine.stage import SampleStage
from mpirna.formats.star.index import StarIndex
from mpirna.formats.state.markers import Settings
from mpirna.genomics.junctions import introns_in
from mpirna.index.in_memory import INSERT_TASK, InMemoryIndex, PatchedIndex
from mpirna.index.rebuilt import RebuiltIndex
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import CallSetup
from mpirna.results.checkpoints import Checkpoint
from mpirna.stages.align.two_pass import FirstPass, FoundJunctions, SecondIndex
from mpirna.tools.star import Star


class InsertJunctions(SampleStage):
    """The sample gets an index with its own junctions, which is made when the second pass enters it."""

    task = INSERT_TASK
    progress_share = 5

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._setup = setup

    def run(self, sample: Sample, checkpoint: Checkpoint, first: FoundJunctions) -> SecondIndex:
        return self._index_with(first.table)

    def _index_with(self, table: Callable[[], str]) -> SecondIndex:
        """Return the index with the junctions that `table` gives, which is not called until they are needed."""
        first_index = self._setup.index
        if not isinstance(first_index, InMemoryIndex):
            return RebuiltIndex(table, first_index.folder, cast(Star, self._setup.aligner), self._job)
        starts = dict(zip(self._genome.names, StarIndex(first_index.folder).contig_starts, strict=True))
        return PatchedIndex(first_index, lambda: introns_in(table(), starts))


class PoolJunctions(InsertJunctions):
    """All samples share one index with the junctions of them all."""

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._table = ""
        self._digest = "unknown until the first passes have run"

    def learn_from(self, checkpoints: Mapping[int, Mapping[str, Checkpoint]]) -> bool:
        """Pool the junctions of the first passes, if all are finished. The second passes depend on the pool."""
        first_passes = [
            by_marker[FirstPass.marker] for by_marker in checkpoints.values() if FirstPass.marker in by_marker
        ]

        def pool_and_digest() -> str:
            if not all(checkpoint.holds(reads_all=True) for checkpoint in first_passes):
                return self._digest
            tables = (FoundJunctions(checkpoint).table() for checkpoint in first_passes)
            # Without its last five columns, a line of SJ.out.tab has the contig, start, end and strand.
            sites = {line.rsplit("\t", 5)[0] for table in tables for line in table.splitlines()}
            self._table = "".join(f"{site}\n" for site in sorted(sites))
            return hashlib.sha256(self._table.encode()).hexdigest()

        world = self._job.world
        self._digest = world.once(pool_and_digest)
        # Every node's first rank needs the table, since any of them may lead a team.
        if world.node.is_first:
            self._table = world.leaders.once(lambda: self._table)
        return True

    def also_depends_on(self, sample: Sample) -> Settings:
        return {"the pool of junctions": self._digest}

    @cached_property
    def index(self) -> SecondIndex:
        """The index with the pooled junctions."""
        return self._index_with(lambda: self._table)

    def run(self, sample: Sample, checkpoint: Checkpoint, first: FoundJunctions) -> SecondIndex:
        return self.index
