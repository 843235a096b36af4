"""The second pass's index: junctions go into the first where it lies, or STAR writes a new one on the first rank."""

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

    task, share = INSERT_TASK, 5

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._setup = setup

    def run(self, sample: Sample, checkpoint: Checkpoint, first: FoundJunctions) -> SecondIndex:
        return self._index_with(first.table)

    def _index_with(self, table: Callable[[], str]) -> SecondIndex:
        if not isinstance(first := self._setup.index, InMemoryIndex):
            return RebuiltIndex(table, first.folder, cast(Star, self._setup.aligner), self._job)
        starts = dict(zip(self._genome.names, StarIndex(first.folder).contig_starts, strict=True))
        return PatchedIndex(first, lambda: introns_in(table(), starts))


class PoolJunctions(InsertJunctions):
    """All samples share one index with the junctions of them all."""

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._table, self._digest = "", "unknown until the first passes have run"

    def learn_from(self, checkpoints: Mapping[int, Mapping[str, Checkpoint]]) -> bool:
        """Pool the junctions of the first passes, if all are there. Alignments from now on depend on them."""
        first_passes = [
            by_marker[FirstPass.marker] for by_marker in checkpoints.values() if FirstPass.marker in by_marker
        ]

        def read() -> str:
            if all(checkpoint.holds(reads_all=True) for checkpoint in first_passes):
                tables = (FoundJunctions(checkpoint).table() for checkpoint in first_passes)
                sites = {line.rsplit("\t", 5)[0] for table in tables for line in table.splitlines()}
                self._table = "".join(f"{site}\n" for site in sorted(sites))
                return hashlib.sha256(self._table.encode()).hexdigest()
            return self._digest

        world = self._job.world
        self._digest = world.once(read)
        if world.node.is_first:  # Any of these may lead a team.
            self._table = world.leaders.once(lambda: self._table)
        return True

    def also_depends_on(self, sample: Sample) -> Settings:
        return {"the pool of junctions": self._digest}

    @cached_property
    def index(self) -> SecondIndex:
        return self._index_with(lambda: self._table)

    def run(self, sample: Sample, checkpoint: Checkpoint, first: FoundJunctions) -> SecondIndex:
        return self.index
