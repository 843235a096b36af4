"""One sample of `call`, from its alignments to its results. Stages that an earlier run finished are left out."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from mpirna.formats.call_journal import CALLS, CallJournal
from mpirna.formats.files import atomic
from mpirna.formats.journal import Journal
from mpirna.formats.records import Records
from mpirna.parallel.backlog import Errand, Steps
from mpirna.parallel.shuffle import Buckets
from mpirna.workflows import stages
from mpirna.workflows.alignments import Alignments
from mpirna.workflows.call_check import Pipeline
from mpirna.workflows.call_counts import GENES, FragmentCounter
from mpirna.workflows.calling import Caller
from mpirna.workflows.gathering import Gatherer
from mpirna.workflows.job import Job
from mpirna.workflows.prepare import Duplicates, Prepared, Unprepared
from mpirna.workflows.prepare_gatk import mark_with_gatk, prepare_with_gatk
from mpirna.workflows.prepare_native import mark_natively, prepare_natively
from mpirna.workflows.routing import Store
from mpirna.workflows.sample import Sample
from mpirna.workflows.sorted_bam import join_on_the_side, sort_marked, sort_recalibrated

Task = Callable[[], Steps]


@dataclass(frozen=True)
class SampleRun:
    sample: Sample
    remaining: list[str]
    pipeline: Pipeline
    job: Job
    _joins: list[Errand] = field(default_factory=list)

    def start(self, alignments: Alignments) -> None:
        """What all ranks do together. It leaves calling in the backlog, and the BAM files being joined."""
        pipeline, remaining, job = self.pipeline, self.remaining, self.job
        job.focus_on(self.sample.name)
        job.world.once(lambda: pipeline.checkpoints.retire(self.sample, remaining))
        report = job.world.once(self._earlier_table)
        known_sites = None if report else pipeline.known_sites()
        is_marked = stages.DUPLICATES not in remaining
        reads = Unprepared(alignments, self.sample.groups, pipeline.genome, known_sites, report, is_marked)
        if pipeline.caller and {stages.RECALIBRATION, stages.RECALIBRATED_BAM, stages.CALLING} & set(remaining):
            duplicates, tasks = self._prepare(reads, pipeline.caller)
        else:
            engine, tasks = pipeline.engine, []
            duplicates = mark_with_gatk(reads, engine, job) if engine else mark_natively(reads, job)
        if pipeline.counter and stages.COUNTING in remaining:
            self._count(pipeline.counter, alignments, duplicates)
        if stages.DUPLICATES in remaining:
            self._write_bam(alignments, duplicates)
        alignments.batches.discard()
        job.backlog.add(self.sample.key, tasks)

    def finish(self) -> None:
        job = self.job
        job.focus_on(self.sample.name)
        job.backlog.finish(self.sample.key, partial(job.progress.update, "call"))
        job.world.once(lambda: job.world.wait_for_peers(lambda: all(join.is_done() for join in self._joins)))
        self.gather()

    def gather(self) -> None:
        job, caller, gatherer = self.job, self.pipeline.caller, self.pipeline.gatherer
        if caller and gatherer and stages.FILTERING in self.remaining:
            by = int(np.argmax(job.world.allgather(caller.gatk.jvm.has_started)))
            job.progress.say(job.world.once(job.traced("filter", lambda: self._filter(caller, gatherer)), by=by))

    def _prepare(self, reads: Unprepared, caller: Caller) -> tuple[Duplicates, list[Task]]:
        sample, checkpoints, engine, job = self.sample, self.pipeline.checkpoints, self.pipeline.engine, self.job
        shards = caller.plan(
            reads.alignments.survey, checkpoints.shard_folder(sample), stages.CALLING in self.remaining
        )
        kept = Store(job, "kept-pieces") if stages.RECALIBRATED_BAM in self.remaining else None

        def send_to_shards(pieces: Iterable[Records]) -> Buckets:
            return caller.send_to_shards(sample, shards, _copied_to(kept, pieces) if kept else pieces)

        prepared = (
            prepare_with_gatk(reads, send_to_shards, engine, job)
            if engine
            else prepare_natively(reads, send_to_shards, job)
        )
        job.world.once(lambda: self._record_table(prepared))
        tasks = caller.tasks(sample, shards, prepared, checkpoints.shard_folder(sample))
        if kept:
            parts = sort_recalibrated(sample, kept, prepared, reads.alignments.survey, reads.genome, job)
            self._start_joining("recalibrated.bam", parts, {stages.RECALIBRATED_BAM: {}})
        return prepared.duplicates, tasks

    def _earlier_table(self) -> str | None:
        table = self.pipeline.checkpoints.result(self.sample, "recal.table")
        return table.read_text() if stages.RECALIBRATION not in self.remaining and table.exists() else None

    def _record_table(self, prepared: Prepared) -> None:
        if prepared.report:
            self.sample.output("recal.table").write_text(prepared.report)
        self.pipeline.checkpoints.record(self.sample, stages.RECALIBRATION)

    def _count(self, counter: FragmentCounter, alignments: Alignments, duplicates: Duplicates) -> None:
        checkpoints = self.pipeline.checkpoints
        counts, totals, decision = counter.count(self.sample, alignments, duplicates)
        facts: dict[str, object] = {"strandedness": decision.strandedness, "strandedness_source": decision.source}
        if GENES in counts:
            facts |= {"counted_reads": int(counts[GENES].sum()), "genes_detected": int(np.count_nonzero(counts[GENES]))}
            facts |= {f"featurecounts_{name}": total for name, total in totals.items()}

        def record() -> None:
            checkpoints.folder_of(self.sample).mkdir(parents=True, exist_ok=True)
            with atomic(checkpoints.counts_of(self.sample)) as partial:
                np.savez_compressed(partial, allow_pickle=False, **counts)
            checkpoints.record(self.sample, stages.COUNTING, facts, checkpoints.counts_of(self.sample))

        self.job.world.once(record)

    def _write_bam(self, alignments: Alignments, duplicates: Duplicates) -> None:
        sample, facts = self.sample, dict[str, Mapping[str, object]]()
        parts, duplicate_share = sort_marked(sample, alignments, duplicates, self.pipeline.genome, self.job)
        if stages.ALIGNMENT in self.remaining:
            layout = {"layout": "paired" if sample.is_paired else "single", "quality_offset": sample.quality_offset}
            facts[stages.ALIGNMENT] = layout | alignments.totals
        self._start_joining("bam", parts, facts | {stages.DUPLICATES: {"duplicate_share": duplicate_share}})

    def _start_joining(self, suffix: str, parts: int, finished: Mapping[str, Mapping[str, object]]) -> None:
        """The first rank makes a BAM file of its parts on the side, and then records the `finished` stages."""

        def steps() -> Steps:
            yield from join_on_the_side(self.sample, suffix, parts, self.pipeline.genome, self.job)
            for stage, facts in finished.items():
                self.pipeline.checkpoints.record(self.sample, stage, facts)

        if self.job.world.is_first:
            self._joins.append(Errand(steps(), self.job.world))

    def _filter(self, caller: Caller, gatherer: Gatherer) -> str:
        sample, checkpoints = self.sample, self.pipeline.checkpoints
        folder = checkpoints.shard_folder(sample)
        if stages.CALLING in self.remaining:
            if not CallJournal(folder).header(CALLS):
                caller.call_nothing(sample, folder)
            checkpoints.record(sample, stages.CALLING, None, Journal(folder).compact())
        calls = gatherer.write_sample(sample, CallJournal(folder))
        checkpoints.retire(sample, [stages.FILTERING])
        checkpoints.record(sample, stages.FILTERING, calls.facts())
        return f"{calls.count:,} calls, of which {calls.passing:,} pass: {checkpoints.result(sample, 'vcf.gz')}"


def _copied_to(store: Store, batches: Iterable[Records]) -> Iterator[Records]:
    for records in batches:
        store.put(records.to_bytes())
        yield records
