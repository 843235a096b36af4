"""STAR's two passes, spread over the ranks, with the result of `--twopassMode Basic`."""

import operator
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.bam import read_bam
from mpirna.formats.fastq import read_chunks, unstamped
from mpirna.formats.genome import Genome
from mpirna.formats.records import Records
from mpirna.formats.star_index import StarIndex
from mpirna.formats.star_log import StarCounts, UniqueBases
from mpirna.genomics.alignments import unique_bases_of
from mpirna.genomics.junctions import Junctions
from mpirna.genomics.selection import Selection
from mpirna.genomics.survey import Survey
from mpirna.parallel.broadcast import broadcast_folder
from mpirna.tools.star import Star
from mpirna.tools.star_mapper import UNFILTERED_JUNCTIONS, Mapper
from mpirna.workflows.intake import Intake
from mpirna.workflows.job import Job
from mpirna.workflows.reference import loaded_index
from mpirna.workflows.routing import Store
from mpirna.workflows.sample import Sample


@dataclass
class KeptReads:
    """The chunks that the first pass saw, and their totals over all ranks."""

    chunks: Store
    count: int = 0
    bases: int = 0


@dataclass(frozen=True)
class Alignments:
    """Batches of whole templates in input order, each on the node that aligned it."""

    batches: Store
    survey: Survey


@dataclass(frozen=True)
class TwoPassAligner:
    star: Star
    index: StarIndex
    genome: Genome
    intake: Intake
    chunk_reads: int
    job: Job

    def find_junctions(self, sample: Sample) -> KeptReads:
        """Scatter the reads and run the first pass. Its junction table goes to the sample's outputs."""
        job, chunks, sums = self.job, Store(self.job, "reads"), np.zeros(2, np.int64)

        def feed(mapper: Mapper) -> None:
            with self.intake.scattered(read_chunks(sample.lanes, self.chunk_reads)) as arriving:
                for chunk, reads in arriving:
                    job.progress.update("pass 1", chunk.progress)
                    with job.trace.task("pass 1", str(chunk.first_template)) as task:
                        mapper.feed(reads.mates)
                        task.size = reads.count
                        sums[:] += reads.count, reads.bases
                        chunks.put(pickle.dumps((reads.count, reads.mates)))
                        job.world.wait_until(mapper.has_taken_chunk)

        with loaded_index(self.index.folder, None, self.star, job) as view:
            counts = self._map(sample, view, "pass 1", feed, None, sample.output("pass1.SJ.out.tab"))
        kept = KeptReads(chunks, *job.world.combine(sums, np.add).tolist())
        if self.intake.script:
            if not kept.count:
                raise MpirnaError(f"--preprocess {self.intake.script}: it left no reads. Check the script.")
            job.progress.say(f"Pre-processing left {kept.count:,} reads or pairs")
        self._check_total(counts, kept)
        return kept

    @contextmanager
    def index_with_junctions(self, sample: Sample, meanwhile: Callable[[], None]) -> Iterator[Path]:
        """The first rank inserts the first pass's junctions, and every node loads the new index."""
        job, folder = self.job, self.job.node_scratch / "second-pass"

        def insert() -> None:
            job.trace.count(self.index.memory_bytes)
            self.star.insert_junctions(self.index, sample.output("pass1.SJ.out.tab"), folder, job.world.node.cores)

        job.world.once(job.traced("insert junctions", insert), meanwhile)
        meanwhile()  # The first rank's turn, beside the second pass.
        job.traced("send index", lambda: broadcast_folder(job.world, folder))()
        with loaded_index(folder, None, self.star, job) as view:
            job.world.node.once(StarIndex(folder).drop_large_files)
            yield view

    def align(self, sample: Sample, reads: KeptReads, index_view: Path, selection: Selection) -> Alignments:
        """The second pass. Its junction table and STAR's log go to the sample's outputs."""
        job, began = self.job, time.time()
        batches, survey = Store(job, "alignments"), Survey.empty(self.genome)
        unique = [unique_bases_of(Records.join([]))]

        def feed(mapper: Mapper) -> None:
            for count, mates in map(pickle.loads, reads.chunks.share_out("pass 2", last_use=True)):
                job.trace.count(count)
                mapper.feed(mates)
                job.world.wait_until(mapper.has_taken_chunk)

        def keep(bam: IO[bytes]) -> None:
            for records in unstamped(read_bam(bam, job.limits.batch_bytes), sample.groups):
                survey.add(records, self.genome, selection, job.limits.part_records)
                unique.append(unique_bases_of(records))
                batches.put(records.to_bytes())

        counts = self._map(sample, index_view, "pass 2", feed, keep, sample.output("SJ.out.tab"))
        self._check_total(counts, reads)
        totals = UniqueBases(*job.world.combine(np.sum(unique, axis=0), np.add).tolist())
        log = counts.log_text(reads.bases, totals, time.time() - job.trace.now(), began)
        job.world.once(lambda: sample.output("Log.final.out").write_text(log))
        return Alignments(batches, job.world.combine(survey, operator.add))

    def _map(
        self,
        sample: Sample,
        index_view: Path,
        stage: str,
        feed: Callable[[Mapper], None],
        read_output: Callable[[IO[bytes]], None] | None,
        junction_table: Path,
    ) -> StarCounts:
        """One pass over this rank's chunks. Returns the counts of all ranks, and writes their junctions."""
        world, names = self.job.world, self.genome.names
        folder, arguments = self.star.work_folder(index=index_view), [*UNFILTERED_JUNCTIONS, "--outSAMmapqUnique", "60"]
        mapper = self.star.start(folder, len(sample.lanes[0].files), arguments, read_output)
        feed(mapper)
        with self.job.trace.task(stage, "end"):
            mapper.finish()
        junctions = world.combine(Junctions.parse((folder / "SJ.out.tab").read_text(), names), operator.add)
        world.once(lambda: junction_table.write_text(junctions.filtered(self.index.contig_starts).text(names)))
        return world.combine(StarCounts.parse((folder / "Log.final.out").read_text()), operator.add)

    def _check_total(self, counts: StarCounts, reads: KeptReads) -> None:
        if counts.input_reads != reads.count:
            raise MpirnaError(
                f"STAR was sent {reads.count:,} reads but counted {counts.input_reads:,}. "
                f"Check that {self.star.path} is a working STAR."
            )
