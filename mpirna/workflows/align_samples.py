"""One pass of any aligner over many samples, whose reads share its calls."""

import operator
import shutil
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.fastq import INSPECTED_READS, Chunk, Lane, Reads, head_chunks, tail_chunks, unstamped
from mpirna.formats.genome import Genome
from mpirna.formats.records import Records
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.genomics.tallies import READ_BITS, Totals
from mpirna.parallel.placement import assign_nodes
from mpirna.tools.aligner import Aligner, AlignerCall
from mpirna.tools.star_mapper import MapperError
from mpirna.workflows.counting import Counting
from mpirna.workflows.intake import Intake
from mpirna.workflows.job import Job
from mpirna.workflows.options import CountOptions
from mpirna.workflows.sample import Sample, read_groups
from mpirna.workflows.study import Study

FIRST_READS, OTHER_READS = "align first reads", "align"

Cut = Callable[[Sequence[Lane], int], Iterator[Chunk]]
"""From a sample's lanes and the size of chunks to the chunks of one part of its reads."""


@dataclass
class SampleAligner:
    aligner: Aligner
    index: Path
    genome: Genome
    study: Study
    counting: Counting
    inputs: Totals
    options: CountOptions
    job: Job

    def __post_init__(self) -> None:
        self._groups = [own[0] for entry in self.study.entries for own in read_groups(entry)]
        self._intake = Intake(self.job, self.options.preprocess, self.options.keep_going)
        self.reads_in_files = np.zeros(len(self.study.entries), np.int64)
        """How far this rank has read into each sample."""
        self.show: Callable[[str, float], None] = self.job.progress.update

    def align_first_reads(self, numbers: Iterable[int]) -> Iterator[AlignedReads]:
        """This rank's share of the alignments of those of these samples that have FASTQ files."""
        return self._align_samples(FIRST_READS, self._with_fastq(numbers), head_chunks)

    def align_other_reads(self, numbers: Iterable[int]) -> Iterator[AlignedReads]:
        seen = self.job.world.combine(self.inputs.columns["input_reads"], np.add)
        longer = {n: s for n, s in self._with_fastq(numbers).items() if seen[n] == INSPECTED_READS}
        return self._align_samples(OTHER_READS, longer, tail_chunks)

    def _with_fastq(self, numbers: Iterable[int]) -> dict[int, Sample]:
        samples = self.study.samples
        return {number: samples[number] for number in numbers if number in samples and samples[number].lanes}

    def _align_samples(self, stage: str, chosen: Mapping[int, Sample], cut: Cut) -> Iterator[AlignedReads]:
        # A tool call takes paired or single reads, never both.
        for mates in (2, 1):
            samples = {number: sample for number, sample in chosen.items() if 1 + sample.is_paired == mates}
            if readers := min(len(samples), self.job.world.size):
                crashes = []
                with self._intake.scattered(self._read(samples, readers, cut), readers) as chunks:
                    try:
                        yield from self._align(stage, chunks, mates)
                    except MapperError as error:
                        crashes.append(str(error))
                        deque(chunks, maxlen=0)
                if crashes := self.job.world.combine(crashes, operator.add):
                    raise MapperError(crashes[0])
            for template, message in self._intake.faults:
                self.study.fail(template >> READ_BITS, message)

    def _read(self, samples: Mapping[int, Sample], readers: int, cut: Cut) -> Iterator[Chunk]:
        """The samples that fall to this rank, the largest first. Other ranks take chunks when theirs run out."""
        numbers = list(samples)
        sizes = [1 + self.study.entries[n].input_bytes for n in numbers]
        own = assign_nodes(sizes, [1] * readers)[self.job.world.rank]
        done, total = 0, sum(sizes[place] for place in own)
        for place in own:
            for chunk in cut(samples[numbers[place]].lanes, self.options.chunk_reads):
                first, progress = numbers[place] << READ_BITS, (done + chunk.progress * sizes[place]) / total
                if chunk.first_template + self.options.chunk_reads >= 1 << READ_BITS:
                    yield replace(chunk, first_template=first, fault="it has over 2.1 billion reads. Split it.")
                    break
                self.reads_in_files[numbers[place]] = chunk.first_template + chunk.count
                yield replace(chunk, first_template=first + chunk.first_template, progress=progress)
            done += sizes[place]

    def _align(self, stage: str, chunks: Iterable[tuple[Chunk, Reads]], mates: int) -> Iterator[AlignedReads]:
        counting = self.counting
        for sample, own in groupby(chunks, lambda pair: counting.call_for(pair[0].first_template >> READ_BITS)):
            folder, balance = self.aligner.work_folder(index=self.index), Counter[str]()
            call = AlignerCall(folder, self.genome, mates, counting.aligner_arguments)
            with ExitStack() as last_task:
                output = self.aligner.align(self._as_tasks(stage, own, balance, last_task), call)
                for reads in map(AlignedReads, self._unstamped(output)):
                    balance["reported"] += len(reads.firsts)
                    yield reads
                counting.after_call(sample, folder)
            if balance["reported"] != balance["sent"]:
                raise MpirnaError(
                    f"{self.aligner.path} was sent {balance['sent']:,} reads but reported {balance['reported']:,}. "
                    "It must report every read once, with its records side by side. Check its arguments."
                )
            shutil.rmtree(folder)

    def _as_tasks(
        self, stage: str, chunks: Iterable[tuple[Chunk, Reads]], balance: Counter[str], last_task: ExitStack
    ) -> Iterator[Reads]:
        job = self.job
        for chunk, reads in chunks:
            sample = chunk.first_template >> READ_BITS
            self.inputs.add(sample, {"input_reads": reads.count + reads.dropped, "dropped_reads": reads.dropped})
            balance["sent"] += reads.count
            self.show(stage, chunk.progress)
            with job.trace.task(stage, self.study.entries[sample].name) as task:
                task.size = reads.count
                yield reads
            self.counting.between_chunks()
        last_task.enter_context(job.trace.task(stage, "end"))

    def _unstamped(self, batches: Iterable[Records]) -> Iterator[Records]:
        try:
            yield from unstamped(batches, self._groups)
        except ValueError as error:
            raise MpirnaError(f"{self.aligner.path}: its output cannot be used ({error}).") from error
