"""STAR's two passes, spread over the ranks, with the result of `--twopassMode Basic`."""

import operator
import pickle
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import IO

import numpy as np

from mpirna.errors import MpirnaError, check_balance
from mpirna.formats.bam import read_bam
from mpirna.formats.fastq import read_chunks, unstamped
from mpirna.formats.genome import Genome
from mpirna.formats.records import Records
from mpirna.formats.star_index import StarIndex
from mpirna.formats.star_log import StarCounts, UniqueBases
from mpirna.genomics.alignments import unique_bases_of
from mpirna.genomics.junctions import Junctions
from mpirna.parallel.backlog import Errand, Steps
from mpirna.parallel.broadcast import broadcast_folder
from mpirna.tools.star import Star
from mpirna.tools.star_mapper import UNFILTERED_JUNCTIONS, Mapper, MapperError
from mpirna.workflows.alignments import AlignmentKeeper, Alignments
from mpirna.workflows.intake import Intake
from mpirna.workflows.job import Job
from mpirna.workflows.options import ReadOptions
from mpirna.workflows.reference import loaded_index
from mpirna.workflows.routing import Store
from mpirna.workflows.sample import Sample
from mpirna.workflows.study import Study

_SECOND_INDEX = "second-pass"
GetMapper = Callable[[], Mapper]
"""A rank starts its STAR when it gets its first chunk."""


@dataclass
class SentReads:
    """What a pass was given, over all ranks."""

    chunks: Store | None = None
    """If they are kept for the second pass, which otherwise reads the files again."""
    count: int = 0
    bases: int = 0
    dropped: int = 0
    fault: str = ""
    junctions: str = ""
    """The last pass's table."""


@dataclass(frozen=True)
class TwoPassAligner:
    """A pass returns None if it failed its sample, and raises MapperError on all ranks if a STAR crashed."""

    star: Star
    index: StarIndex
    genome: Genome
    study: Study
    options: ReadOptions
    job: Job

    def first_index(self) -> AbstractContextManager[Path]:
        return loaded_index(self.index.folder, None, self.star, self.job)

    def find_junctions(self, sample: Sample, index_view: Path, keep_reads: bool) -> SentReads | None:
        """Scatter the reads and run the first pass."""
        reads = SentReads(Store(self.job, f"reads-{sample.number}") if keep_reads else None)
        if reads.chunks:
            reads.chunks.discard()  # Of an attempt that failed.
        counts = self._map(sample, reads, index_view, "pass 1", partial(self._scatter, sample, reads, "pass 1"))
        return reads if self._is_whole(sample, counts, reads) else None

    def insert_junctions(self, table: Path) -> Errand | None:
        """The first rank starts to write the second pass's index, and may do other work meanwhile."""
        job = self.job

        def steps() -> Steps:
            job.progress.update("insert junctions", 0)
            with job.trace.task("insert junctions", on_the_side=True) as task:
                task.size = self.index.memory_bytes
                out = job.node_scratch / _SECOND_INDEX
                yield from self.star.insert_junctions(self.index, table, out, job.world.node.cores)

        return Errand(steps(), job.world) if job.world.is_first else None

    @contextmanager
    def second_index(self, insertion: Errand | None, meanwhile: Callable[[], object] = bool) -> Iterator[Path]:
        """Every node loads the new index, while all ranks do `meanwhile`."""
        job, folder = self.job, self.job.node_scratch / _SECOND_INDEX
        job.world.once(lambda: job.world.wait_until(insertion.is_done) if insertion else None)
        job.traced("send index", lambda: broadcast_folder(job.world, folder))()
        with loaded_index(folder, None, self.star, job, meanwhile) as view:
            if self.star.is_shared:
                job.world.node.once(StarIndex(folder).drop_large_files)
            yield view
        job.world.node.once(lambda: shutil.rmtree(folder))

    def align(self, sample: Sample, reads: SentReads, index_view: Path, keeper: AlignmentKeeper) -> Alignments | None:
        """The second pass."""
        job, began = self.job, time.time()
        unique = [unique_bases_of(Records.join([]))]

        def feed(mapper: GetMapper) -> None:
            if not reads.chunks:
                return self._scatter(sample, reads, "pass 2", mapper)
            for count, mates in map(pickle.loads, reads.chunks.share_out("pass 2", True, job.roles.aligns)):
                job.trace.count(count)
                mapper().feed(mates)
                job.world.wait_until(mapper().has_taken_chunk)

        def keep(bam: IO[bytes]) -> None:
            for records in unstamped(read_bam(bam, job.limits.batch_bytes), sample.groups):
                unique.append(unique_bases_of(records))
                keeper.add(records)

        counts = self._map(sample, reads, index_view, "pass 2", feed, keep)
        alignments = keeper.of_all_ranks(reads.count, reads.dropped)
        if not self._is_whole(sample, counts, reads):
            alignments.batches.discard()
            return None
        totals = UniqueBases(*job.world.combine(np.sum(unique, axis=0), np.add).tolist())
        kept = alignments.totals["uniquely_mapped"] + alignments.totals["multi_mapped"]
        check_balance(f"pass 2 of {sample.name}", {"reads were mapped": counts.mapped_reads, "kept": kept})
        alignments.texts["Log.final.out"] = counts.log_text(reads.bases, totals, time.time() - job.trace.now(), began)
        alignments.texts["SJ.out.tab"], alignments.totals["junctions"] = reads.junctions, reads.junctions.count("\n")
        return alignments

    def _scatter(self, sample: Sample, sent: SentReads, stage: str, mapper: GetMapper) -> None:
        job, intake, sums = self.job, Intake(self.job, self.options.preprocess), np.zeros(3, np.int64)
        lanes = [replace(lane, group=number) for number, lane in enumerate(sample.lanes)]
        with intake.scattered(read_chunks(lanes, self.options.chunk_reads)) as arriving:
            for chunk, reads in arriving:
                job.progress.update(stage, chunk.progress)
                with job.trace.task(stage, str(chunk.first_template)) as task:
                    mapper().feed(reads.mates)
                    task.size = reads.count
                    sums += reads.count, reads.bases, reads.dropped
                    if sent.chunks:
                        sent.chunks.put(pickle.dumps((reads.count, reads.mates)))
                    job.world.wait_until(mapper().has_taken_chunk)
        sent.count, sent.bases, sent.dropped = job.world.combine(sums, np.add).tolist()
        if intake.faults:
            sent.fault = intake.faults[0][1]
        elif intake.script and not sent.count:
            sent.fault = f"--preprocess {intake.script}: it left no reads. Check the script."
        elif intake.script:
            job.progress.say(f"{sample.name}: pre-processing left {sent.count:,} reads or pairs")

    def _map(
        self,
        sample: Sample,
        reads: SentReads,
        index_view: Path,
        stage: str,
        feed: Callable[[GetMapper], None],
        read_output: Callable[[IO[bytes]], None] | None = None,
    ) -> StarCounts:
        """One pass over this rank's chunks. Returns the counts of all ranks, and gives `reads` their junctions."""
        world, names = self.job.world, self.genome.names
        folder, arguments = self.star.work_folder(index=index_view), [*UNFILTERED_JUNCTIONS, "--outSAMmapqUnique", "60"]
        junctions, counts, crashes = Junctions.parse("", names), StarCounts(), []
        mapper = cache(partial(self.star.start, folder, 1 + sample.is_paired, arguments, read_output))
        feed(mapper)
        try:
            if mapper.cache_info().currsize:
                with self.job.trace.task(stage, "end"):
                    mapper().finish()
                junctions = Junctions.parse((folder / "SJ.out.tab").read_text(), names)
                counts = StarCounts.parse((folder / "Log.final.out").read_text())
        except MapperError as error:
            crashes.append(str(error))
        shutil.rmtree(folder)
        if crashes := world.combine(crashes, operator.add):
            raise MapperError(crashes[0])
        junctions = world.combine(junctions, operator.add)
        reads.junctions = world.once(lambda: junctions.filtered(self.index.contig_starts).text(names))
        return world.combine(counts, operator.add)

    def _is_whole(self, sample: Sample, counts: StarCounts, reads: SentReads) -> bool:
        if reads.fault:
            self.study.fail(sample.number, reads.fault)
            if reads.chunks:
                reads.chunks.discard()
        elif counts.input_reads != reads.count:
            raise MpirnaError(
                f"STAR was sent {reads.count:,} reads but counted {counts.input_reads:,}. "
                f"Check that {self.star.path} is a working STAR."
            )
        return not reads.fault
