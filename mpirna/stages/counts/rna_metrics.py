"""`count --rna-metrics`."""

from collections.abc import Iterable, Mapping

from mpirna.engine.group import Group
from mpirna.engine.stage import Checkpoints, Stream, SummingSink
from mpirna.formats.annotation.transcripts import ref_flat_text
from mpirna.formats.arrays import Ints
from mpirna.formats.state.markers import Settings
from mpirna.genomics.aligned_batch import AlignedBatch
from mpirna.genomics.preparation.duplicates import without_duplicates
from mpirna.genomics.strandedness import StrandEvidence
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import RunSetup
from mpirna.options.count import CountOptions
from mpirna.results.checkpoints import Checkpoint
from mpirna.results.tables import Facts, with_zeros
from mpirna.stages.counts.waiting import CallKind, DueFiles, WaitingBams
from mpirna.stages.strandedness import BY_STRANDEDNESS, StrandedSink, totals_as
from mpirna.tools.counter import Counter

_PREFIX = "picard_"


class RnaMetrics(StrandedSink, SummingSink):
    """The totals of Picard's CollectRnaSeqMetrics, for the reads that are counted."""

    name = "RNA metrics"
    task = "RNA metrics"
    marker = "metrics"
    main_columns = (f"{_PREFIX}*",)

    @staticmethod
    def depends_on(options: CountOptions) -> tuple[object, ...]:
        return (options.gtf,)

    def __init__(self, setup: RunSetup[CountOptions]) -> None:
        super().__init__(setup)
        self._gatk = setup.gatk
        self._ref_flat = setup.job.node_scratch / "genes.refflat"
        setup.job.world.node.once(lambda: self._ref_flat.write_text(ref_flat_text(setup.options.gtf), encoding="utf-8"))

    def also_depends_on(self, sample: Sample) -> Settings:
        return self._setup.version_of("GATK", "Java") | self._setup.reference.cds_settings

    def start(self, group: Group) -> None:
        super().start(group)
        self._has_umis = any(sample.umis for sample in group.all_samples)
        self._waiting = WaitingBams(
            group.scratch / f"unmeasured-{self._job.world.rank}",
            self._genome,
            with_bases=True,
            compression=1,
            kind_of=lambda number: CallKind(False, self._strands_to_run(number)),
        )

    def add(self, batch: AlignedBatch) -> None:
        self._note_evidence(batch)
        self._waiting.add(without_duplicates(batch.records) if self._has_umis else batch.records)

    def between_chunks(self) -> None:
        self._measure(self._waiting.take_due(Counter.batch_reads))

    def finish(self, group: Group, reads: Stream) -> None:
        self._measure(self._waiting.take_all())
        super().finish(group, reads)

    def save(self, sample: Sample, sums: Mapping[str, Ints], checkpoint: Checkpoint) -> None:
        by_strandedness = {strand: totals_as(strand, sums) for strand in self._complete_strands(sums)}
        checkpoint.save_alone({**StrandEvidence.among(sums).facts(), BY_STRANDEDNESS: by_strandedness})

    def facts(self, checkpoints: Checkpoints, earlier: Mapping[int, Facts]) -> Mapping[int, Facts]:
        stored = super().facts(checkpoints, earlier)
        chosen = {
            number: self._figures_as(earlier[number]["strandedness"], number, stored[number]) for number in stored
        }
        return with_zeros(chosen, _PREFIX)

    def methods(self, facts: Mapping[int, Facts]) -> str:
        return f"RNA-seq metrics were collected with Picard's CollectRnaSeqMetrics in {self._setup.named('GATK')}."

    def _measure(self, calls: Iterable[DueFiles]) -> None:
        for due in calls:
            # Each sample gets a call of its own, because Picard holds every transcript's coverage for each.
            for (number, reads), name in zip(due.reads_by_sample.items(), due.names, strict=True):
                self._note_run(number, reads, due.kind.strands)
                for strand in due.kind.strands:
                    with self._job.trace.task(self.task, self._study.entries[number].name):
                        totals = self._gatk.rna_metrics(self._ref_flat, due.folder / name, strand)
                    self._sums.add(number, {f"{strand} {_PREFIX}{key}": total for key, total in totals.items()})
