"""The stages of `count`: first reads, strandedness, and then the rest in groups of samples."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mpirna.errors import check_balance
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.genomics.tallies import Totals, of_sample
from mpirna.workflows.align_samples import SampleAligner
from mpirna.workflows.count_checkpoints import CountCheckpoints
from mpirna.workflows.counting import Counting
from mpirna.workflows.importing import Importer
from mpirna.workflows.job import Job
from mpirna.workflows.kept_bams import KeptBams
from mpirna.workflows.quality import Quality
from mpirna.workflows.sample import Sample
from mpirna.workflows.study import Study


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
        read = self.job.world.combine(self.aligner.reads_in_files, np.maximum) if self.aligner else None

        def record() -> None:
            for number, sample in samples.items():
                inputs, mapping = totals["inputs"].row(number), totals["mapping"].row(number)
                expected = int(read[number]) if read is not None and sample.lanes else inputs["input_reads"]
                handled = sum(mapping.values()) + inputs["dropped_reads"]
                check_balance(f"aligning {sample.name}", {"reads were read": expected, "aligned or dropped": handled})
                facts = {"strandedness": strandedness[number], "evidence": self.quality.evidence.row(number)}
                rows = {group: own.row(number) for group, own in totals.items()}
                self.checkpoints.record(sample, facts | {"totals": rows}, self.counting.counts)

        self.job.world.once(record)
