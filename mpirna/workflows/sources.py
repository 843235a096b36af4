"""Each sample's alignments in turn: from STAR's two passes, from the user's files, or from an earlier run's BAM."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mpirna.parallel.backlog import Errand
from mpirna.workflows.align import SentReads, TwoPassAligner
from mpirna.workflows.alignments import AlignmentKeeper, Alignments
from mpirna.workflows.call_checkpoints import Checkpoints
from mpirna.workflows.importing import Importer
from mpirna.workflows.job import Job
from mpirna.workflows.programs import twice_if_need_be
from mpirna.workflows.sample import Sample
from mpirna.workflows.stages import ALIGNMENT, FIRST_PASS
from mpirna.workflows.study import Study

MOST_FIRST_PASSES_AHEAD = 3
POOL = "the pool of junctions"
Aligned = Iterator[tuple[Sample, Alignments]]
"""Samples that fail are left out."""


def imported(
    samples: Sequence[Sample], importer: Importer, keeper: Callable[[], AlignmentKeeper], study: Study, job: Job
) -> Aligned:
    for sample in samples:
        job.focus_on(sample.name)
        kept = keeper()
        for _, records in importer.templates([sample]):
            kept.add(records)
        if sample.number not in study.failed:
            yield sample, kept.of_all_ranks()


@dataclass(frozen=True)
class StarSource:
    aligner: TwoPassAligner
    keeper: Callable[[], AlignmentKeeper]
    checkpoints: Checkpoints
    job: Job

    def one_by_one(self, samples: Sequence[Sample]) -> Aligned:
        if len(samples) > 1 and self.job.roles.fits_two_indexes:
            yield from self._overlapping(_small_and_large_in_turn(samples))
            return
        for sample in samples:
            with self.job.roles.beside_index():
                reads = self._first_pass(sample, self.aligner.first_index())
                alignments = reads and self._on_own_index(sample, reads, self._insert_junctions(sample))
            if alignments:
                yield sample, alignments

    def _overlapping(self, samples: Sequence[Sample]) -> Aligned:
        """The first index stays loaded. A second is made and loaded beside other samples' work."""
        world, unread, ahead = self.job.world, deque(samples), deque[tuple[Sample, SentReads]]()

        def read_ahead(most: int, is_enough: Callable[[], bool] = bool) -> None:
            while unread and len(ahead) < most and not world.once(is_enough):
                if reads := self._first_pass(sample := unread.popleft(), nullcontext(index)):
                    ahead.append((sample, reads))

        def start_next() -> Errand | None:
            read_ahead(1)
            return self._insert_junctions(ahead[0][0]) if ahead else None

        with self.job.roles.beside_index(), self.aligner.first_index() as index:
            insertion = start_next()
            while ahead:
                sample, reads = ahead.popleft()
                read_ahead(1)
                read_ahead(MOST_FIRST_PASSES_AHEAD - 1, insertion.is_done if insertion else bool)
                alignments = self._on_own_index(sample, reads, insertion, partial(read_ahead, len(ahead) + 1))
                insertion = start_next()
                if alignments:
                    yield sample, alignments

    def pool_junctions(self, samples: Sequence[Sample], runs_first_passes: bool) -> None:
        """Alignments from now on depend on all these samples' junctions, which are unknown until their first passes."""
        job, study = self.job, self.aligner.study
        lacking = job.world.once(lambda: [s.number for s in samples if not self.checkpoints.holds(s, FIRST_PASS, True)])
        if lacking and not runs_first_passes:
            self.checkpoints.settings[ALIGNMENT][POOL] = "unknown"
            return
        if lacking:
            with job.roles.beside_index(), self.aligner.first_index() as index:
                for number in lacking:
                    self._find_junctions(study.samples[number], index, keep_reads=False)

        def pool() -> str:
            tables = (self.checkpoints.junctions_of(sample) for sample in samples if sample.number in study.samples)
            sites = {line.rsplit("\t", 5)[0] for table in tables for line in table.splitlines()}
            self._table.write_bytes(text := "".join(f"{site}\n" for site in sorted(sites)).encode())
            return hashlib.sha256(text).hexdigest()

        self.checkpoints.settings[ALIGNMENT][POOL] = job.world.once(pool)

    def on_pooled_index(self, samples: Sequence[Sample]) -> Aligned:
        if samples:
            aligner, table = self.aligner, self._table
            with self.job.roles.beside_index(), aligner.second_index(aligner.insert_junctions(table)) as index:
                for sample in samples:
                    if alignments := self._second_pass(sample, SentReads(), index):
                        yield sample, alignments

    @property
    def _table(self) -> Path:
        """The junctions to insert."""
        return self.job.rank_scratch / "inserted.SJ.out.tab"

    def _insert_junctions(self, sample: Sample) -> Errand | None:
        self.job.focus_on(sample.name)
        self.job.world.once(lambda: self._table.write_text(self.checkpoints.junctions_of(sample)))
        return self.aligner.insert_junctions(self._table)

    def _on_own_index(
        self, sample: Sample, reads: SentReads, insertion: Errand | None, while_loading: Callable[[], object] = bool
    ) -> Alignments | None:
        with self.aligner.second_index(insertion, while_loading) as index:
            return self._second_pass(sample, reads, index)

    def _first_pass(self, sample: Sample, loading: AbstractContextManager[Path]) -> SentReads | None:
        if self.job.world.once(lambda: self.checkpoints.holds(sample, FIRST_PASS, True)):
            return SentReads()
        with loading as index:
            return self._find_junctions(sample, index, keep_reads=True)

    def _find_junctions(self, sample: Sample, index: Path, keep_reads: bool) -> SentReads | None:
        self.job.focus_on(sample.name)
        if reads := twice_if_need_be(lambda _: self.aligner.find_junctions(sample, index, keep_reads), self.job):
            self.job.world.once(lambda: self.checkpoints.keep_junctions(sample, reads.junctions))
        return reads

    def _second_pass(self, sample: Sample, reads: SentReads, index: Path) -> Alignments | None:
        self.job.focus_on(sample.name)

        def attempt(is_first: bool) -> Alignments | None:
            # The first attempt uses up the kept reads.
            return self.aligner.align(sample, reads if is_first else SentReads(), index, self.keeper())

        return twice_if_need_be(attempt, self.job)


def _small_and_large_in_turn(samples: Sequence[Sample]) -> list[Sample]:
    """Inserting junctions takes as long for any sample, and only a large one has work enough to run beside that."""
    by_size = sorted(samples, key=lambda sample: sample.input_bytes)
    return [by_size[-1 - place // 2 if place % 2 else place // 2] for place in range(len(samples))]
