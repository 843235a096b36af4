"""The one way to count: a rank's alignments wait on scratch, a file per sample, until they are worth a tool call."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from mpirna.formats.bam import as_blocks, unsorted_header
from mpirna.formats.bam.growing import GrowingBam
from mpirna.formats.genome import Genome
from mpirna.genomics.genes import Genes
from mpirna.genomics.tallies import SparseCounts, by_sample
from mpirna.inputs.study import Study
from mpirna.runtime.batches import discard, shuffle_rows
from mpirna.runtime.job import Job
from mpirna.stages.products import Aligned, Tally, counted_as
from mpirna.tools.counter import AlignerCounter, Counter, CounterCall, Counts

MOST_FILES = 64
"""In one call. featureCounts holds a number for every exon and file."""

RnaMetrics = Callable[[Path, str], Mapping[str, int]]
"""From a BAM file and its strandedness to Picard's totals."""


def numbered_gtf(rows: Genes, counter: Counter | AlignerCounter, name: str, genome: Genome, job: Job) -> Path:
    """The annotation as counters get it, on each node. The user's arguments are tried on it. Collective."""
    gtf = job.node_scratch / f"{name}.gtf"
    job.world.node.once(lambda: rows.write_numbered(gtf, counter.needs_strands))
    if isinstance(counter, Counter) and counter.arguments:
        job.world.once(lambda: counter.try_arguments(gtf, genome))
    return gtf


class Counting:
    """Nothing is counted before `decide`."""

    def __init__(
        self,
        counter: Counter | AlignerCounter,
        gtf: Path,
        metrics: RnaMetrics | None,
        study: Study,
        genome: Genome,
        job: Job,
        strands: Sequence[str] = (),
    ) -> None:
        """A sample is also counted as each of the `strands` that is not its own, under the numbers of `counted_as`."""
        self._strands = strands
        self._counter, self._gtf, self._metrics, self._study, self._job = counter, gtf, metrics, study, job
        self.counter_totals = Tally("counter", (1 + len(strands)) * len(study.entries), prefix=f"{counter.setup.name}_")
        self.picard_totals = Tally("picard", len(study.entries), prefix="picard_")
        self.tallies = [self.counter_totals, self.picard_totals]
        self.aligner_arguments = counter.aligner_arguments if isinstance(counter, AlignerCounter) else ()
        self._counts, self._gathered, self._header = SparseCounts(), SparseCounts(), as_blocks(unsorted_header(genome))
        self._paired = {number: sample.is_paired for number, sample in study.samples.items()}
        self._strandedness: Mapping[int, str] = {}
        self._undecided: list[tuple[int, Mapping[str, Counts]]] = []
        self._waiting: dict[int, GrowingBam] = {}
        self._limits = counter if isinstance(counter, Counter) else Counter
        self._folder = job.rank_scratch / f"uncounted-{gtf.stem}"
        shutil.rmtree(self._folder, ignore_errors=True)  # Of an attempt that failed.
        self._folder.mkdir()

    def call_for(self, sample: int) -> int | None:
        return sample if isinstance(self._counter, AlignerCounter) else None

    def after_call(self, sample: int | None, folder: Path) -> None:
        if isinstance(self._counter, AlignerCounter) and sample is not None:
            found = self._counter.read_counts(folder)
            self._undecided.append((sample, {name: _without_zeros(counts) for name, counts in found.items()}))
            if self._strandedness:
                self.decide(self._strandedness)

    def decide(self, strandedness: Mapping[int, str]) -> None:
        self._strandedness = strandedness
        while self._undecided:
            sample, counts = self._undecided.pop()
            for own, numbers in self._ways([sample], strandedness[sample]).items():
                self._take(numbers, counts[own])

    def add(self, batch: Aligned) -> None:
        if not (self._metrics or isinstance(self._counter, Counter)):
            return
        with_bases = bool(self._metrics or self._limits.needs_bases)
        # All samples' first reads wait at once.
        compression = self._limits.compression if self._strandedness else 1
        for sample, own in by_sample(batch.output.for_counting(with_bases)):
            if sample not in self._waiting:
                self._waiting[sample] = GrowingBam(self._folder / f"{sample}.bam", self._header)
            self._waiting[sample].add(own, compression if with_bases else 0)

    def between_chunks(self) -> None:
        if self._strandedness:
            reads = sum(bam.reads for bam in self._waiting.values())
            self._count_waiting(1 if reads >= self._limits.batch_reads else MOST_FILES)

    def gather(self) -> SparseCounts:
        """Count all that waits. The first rank gets all counts that it has not taken out yet. Collective."""
        self._count_waiting(1)
        own = (
            np.column_stack([np.full(rows.shape[1], sample), *rows]) for sample, rows in self._counts.of_sample.items()
        )
        bucket = shuffle_rows(self._job, "counts", ((np.zeros(len(rows), np.int64), rows) for rows in own), 1)
        self._counts = SparseCounts()
        for rows, _ in bucket.read(0, self._job.limits.batch_bytes) if self._job.world.is_first else ():
            samples, genes, counts = np.frombuffer(rows, np.int64).reshape(-1, 3).T
            for start, stop in pairwise(np.flatnonzero(np.diff(samples, prepend=-1, append=-1)).tolist()):
                self._gathered.add(int(samples[start]), genes[start:stop], counts[start:stop])
        discard(self._job, bucket)
        return self._gathered

    def _count_waiting(self, fewest_files: int) -> None:
        kinds = defaultdict(list)
        for sample in self._waiting:
            kinds[self._paired[sample], self._strandedness[sample]].append(sample)
        for (paired, strandedness), samples in kinds.items():
            for at in range(0, len(samples) + 1 - fewest_files, MOST_FILES):
                self._count(samples[at : at + MOST_FILES], paired, strandedness)

    def _count(self, samples: list[int], paired: bool, strandedness: str) -> None:
        folder, trace = self._folder / "call", self._job.trace
        folder.mkdir()
        (folder / "genes.gtf").symlink_to(self._gtf)
        reads = sum(self._waiting[sample].reads for sample in samples)
        bams = [self._waiting.pop(sample).finish().rename(folder / f"{sample}.bam") for sample in samples]
        if isinstance(self._counter, Counter):
            with trace.task("count", f"{len(samples)} samples") as task:
                task.size = reads
                call = CounterCall(folder, [bam.name for bam in bams], "genes.gtf", paired, strandedness)
                ways = self._ways(samples, strandedness)
                for numbers, counts in zip(ways.values(), self._counter.count_as_each(call, list(ways)), strict=True):
                    self._take(numbers, counts)
        if self._metrics:
            # A call each, because Picard holds every transcript's coverage for each sample of a call.
            for sample, bam in zip(samples, bams, strict=True):
                with trace.task("RNA metrics", self._study.entries[sample].name):
                    self.picard_totals.totals.add(sample, self._metrics(bam, strandedness))
        shutil.rmtree(folder)

    def _ways(self, samples: list[int], chosen: str) -> dict[str, list[int]]:
        """Each strandedness to count them as, with their numbers for it."""
        count = len(self._study.entries)
        return {own: [counted_as(own, sample, count) for sample in samples] for own in self._strands} | {
            chosen: samples
        }

    def _take(self, samples: Sequence[int], counts: Counts) -> None:
        self.counter_totals.totals.add(samples, counts.totals)
        for sample, column in zip(samples, counts.table.T, strict=True):
            self._counts.add(sample, counts.genes, column)


def _without_zeros(counts: Counts) -> Counts:
    seen = np.flatnonzero(counts.table.any(axis=1))
    return Counts(counts.genes[seen], counts.table[seen], counts.totals)
