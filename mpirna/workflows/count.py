"""`mpirna count`: from many samples' reads or alignments to one matrix of gene counts."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from mpirna.formats.tables import CountMatrix
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.genomics.tallies import Totals, of_sample
from mpirna.tools.aligner import Aligner
from mpirna.tools.counter import AlignerCounter, Counter
from mpirna.workflows.align_samples import FIRST_READS, OTHER_READS, SampleAligner
from mpirna.workflows.count_check import check_study, count_settings, plan_count, start_rna_metrics
from mpirna.workflows.count_checkpoints import CountCheckpoints
from mpirna.workflows.counting import Counting
from mpirna.workflows.importing import Importer
from mpirna.workflows.job import Job
from mpirna.workflows.kept_bams import KeptBams
from mpirna.workflows.options import CountOptions
from mpirna.workflows.output_folder import OutputFolder, describe_inputs
from mpirna.workflows.programs import make_tool, twice_if_need_be, warn_of_binding
from mpirna.workflows.quality import Quality
from mpirna.workflows.reference import load_reference, loaded_index
from mpirna.workflows.sample import Sample
from mpirna.workflows.study import Study
from mpirna.workflows.tables import write_gene_tables

BYTES_OF_FIRST_READS = 800_000
"""Roughly, in a gzip file. It serves the estimate of time left."""


@dataclass(frozen=True)
class Counted:
    samples: int
    genes: int
    reads: int


@dataclass(frozen=True)
class GeneCounter:
    study: Study
    aligner: SampleAligner | None
    importer: Importer
    quality: Quality
    counting: Counting
    bams: KeptBams | None
    checkpoints: CountCheckpoints
    job: Job

    def count_genes(self, finished: dict[int, str], strandedness_flag: str | None) -> None:
        """`finished` are the samples of earlier runs, with the strandedness that they were counted with."""
        study, job = self.study, self.job
        fresh = [number for number in study.samples if number not in finished]
        self._align_first_reads(fresh)
        for sample, records in self.importer.glimpses(self._aligned(fresh)):
            self.quality.add_evidence(np.full(len(records), sample.number), AlignedReads(records))
        # Counting needs strandedness, which all samples' first reads decide together.
        strandedness = self.quality.decide_strandedness(strandedness_flag)
        self.counting.decide(strandedness)
        if turned := [number for number, old in finished.items() if old != strandedness[number]]:
            job.progress.say(f"{study.names_of(turned)}: the strandedness changed, so redoing alignment and counting")
            self._align_first_reads(turned)
        for wave in self._waves([*fresh, *turned]):
            if self.aligner:
                self._take(self.aligner.align_other_reads(wave))
            batches = self.importer.templates(self._aligned(wave))
            self._take((AlignedReads(of_sample(sample.number, records)) for sample, records in batches), True)
            self._checkpoint(
                {number: study.samples[number] for number in wave if number in study.samples}, strandedness
            )
        kept = [study.samples[number] for number in finished if number not in turned]
        job.world.once(lambda: self.checkpoints.restore(kept, self._totals, self.counting.counts))
        job.world.once(self.checkpoints.tidy)

    @property
    def _totals(self) -> dict[str, Totals]:
        return self.quality.totals | {"counter": self.counting.counter_totals, "picard": self.counting.picard_totals}

    def _aligned(self, numbers: Iterable[int]) -> list[Sample]:
        return [sample for number in numbers if (sample := self.study.samples.get(number)) and sample.aligned]

    def _align_first_reads(self, numbers: Sequence[int]) -> None:
        if self.aligner:
            self._take(self.aligner.align_first_reads(numbers))

    def _take(self, alignments: Iterable[AlignedReads], is_imported: bool = False) -> None:
        keeps_unmapped = is_imported or (self.aligner and self.aligner.aligner.keeps_unmapped)
        for reads in alignments:
            self.quality.add(reads, is_imported)
            records = reads.records if keeps_unmapped else reads.records.take(reads.is_mapped)
            self.counting.add(records)
            if self.bams:
                self.bams.add(records)
            if is_imported:
                self.counting.between_chunks()

    def _waves(self, numbers: list[int]) -> Iterator[list[int]]:
        """Groups of samples, each of which is some minutes' work and ends in a checkpoint."""
        sizes = np.array([1 + self.study.entries[number].input_bytes for number in numbers], np.int64)
        waves = (np.cumsum(sizes) - sizes) // (self.job.limits.wave_bytes * self.job.world.size)
        for wave in np.unique(waves):
            if self.aligner:
                self.aligner.show = partial(
                    self._show, sizes[waves < wave].sum(), sizes[waves == wave].sum(), sizes.sum()
                )
            yield np.array(numbers)[waves == wave].tolist()

    def _show(self, before: int, size: int, total: int, stage: str, done: float) -> None:
        self.job.progress.update(stage, (before + done * size) / total)

    def _checkpoint(self, samples: dict[int, Sample], strandedness: Sequence[str]) -> None:
        self.counting.gather()
        if self.bams:
            self.bams.write(samples, self.study.failed)
        totals = {group: self.job.world.combine(own, Totals.merge) for group, own in self._totals.items()}

        def record() -> None:
            for number, sample in samples.items():
                facts = {"strandedness": strandedness[number], "evidence": self.quality.evidence.row(number)}
                rows = {group: own.row(number) for group, own in totals.items()}
                self.checkpoints.record(sample, facts | {"totals": rows}, self.counting.counts)

        self.job.world.once(record)


def run_count(options: CountOptions, job: Job) -> Counted:
    out = OutputFolder(options, "count", job)
    study = check_study(options, out.staging, job)
    out.plan(_stage_shares(study))
    has_fastq = any(sample.lanes for sample in study.samples.values())
    aligner: Aligner | None = make_tool("aligner", options.aligner, options, job) if has_fastq else None
    counter: Counter | AlignerCounter = make_tool("counter", options.counter, options, job)
    warn_of_binding(options.threads_per_rank, job)
    reference = load_reference(options, job)
    genome = reference.genome
    importer = Importer(study, genome, options, True, job)
    study.genes.add_spike_ins(reference.spike_ins)
    metrics, versions = start_rna_metrics(options, reference, job) if options.rna_metrics else (None, {})
    bams = partial(KeptBams, genome, job) if options.keep_bam else lambda: None

    def start_tallies() -> tuple[Quality, Counting]:
        return Quality(study, reference, options.mito_contigs, aligner, job), Counting(
            counter, metrics, study, genome, job
        )

    first_tallies = start_tallies()
    job.world.once(first_tallies[1].try_arguments)
    index = plan_count(options, study, reference, aligner, counter, job)
    aligning = job.world.once(lambda: {aligner.program: aligner.version} if aligner else {})
    versions |= job.world.once(lambda: {counter.program: counter.version})
    settings = job.world.once(lambda: count_settings(options, index, versions, aligning))

    def attempt(view: Path | None, is_first: bool) -> tuple[Quality, Counting]:
        """A second one goes on from the last checkpoint."""
        quality, counting = first_tallies if is_first else start_tallies()
        checkpoints = CountCheckpoints(*settings, options.keep_bam, out)
        finished = job.world.once(lambda: checkpoints.finished(study, quality.evidence, job))
        own = (
            SampleAligner(aligner, view, genome, study, counting, quality.inputs, options, job)
            if aligner and view
            else None
        )
        GeneCounter(study, own, importer, quality, counting, bams(), checkpoints, job).count_genes(
            finished, options.strandedness
        )
        return quality, counting

    with loaded_index(index, options.gtf, aligner, job) if aligner and index else nullcontext() as view:
        quality, counting = twice_if_need_be(partial(attempt, view), job)
    matrix = counting.counts.matrix({number: sample.name for number, sample in study.samples.items()}, study.genes.ids)
    qc = quality.columns({options.counter: counting.counter_totals, "picard": counting.picard_totals}, matrix)
    job.world.once(job.traced("write matrix", lambda: write_gene_tables(matrix, qc, study, out)))
    result = job.world.once(lambda: _summary(matrix))
    job.progress.say(f"{result.reads:,} reads counted in {result.samples:,} samples: {options.out / 'counts.csv'}")
    samples = {sample.name: {"quality_offset": sample.quality_offset} for sample in study.samples.values()}
    description = {"tools": aligning | versions, "options": vars(options), "index": index, "samples": samples}
    out.write_run_files(description | {"inputs": describe_inputs(options, study, job)})
    study.raise_failures(job)
    return result


def _summary(matrix: CountMatrix) -> Counted:
    return Counted(len(matrix.sample_names), len(matrix.gene_ids), int(matrix.counts.sum()))


def _stage_shares(study: Study) -> dict[str, float]:
    sizes = np.array([entry.input_bytes for entry in study.entries]) + 1
    first = np.minimum(sizes, BYTES_OF_FIRST_READS).sum() / sizes.sum()
    return {FIRST_READS: first, OTHER_READS: 1 - first, "write matrix": 0.01}
