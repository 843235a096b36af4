"""One sample of `call`, from its alignments to its results. Stages that an earlier run finished are left out."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from mpirna.errors import check_balance
from mpirna.formats.call_journal import CALLS, CallJournal
from mpirna.formats.files import atomic
from mpirna.formats.journal import Journal
from mpirna.formats.records import Records
from mpirna.formats.vcf import index_suffix
from mpirna.genomics.junctions import novel_junctions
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
from mpirna.workflows.sorted_bam import join_bams, sort_marked, sort_recalibrated, with_index

Task = Callable[[], Steps]


@dataclass(frozen=True)
class SampleRun:
    sample: Sample
    remaining: list[str]
    pipeline: Pipeline
    job: Job
    clear_merged_outputs: Callable[[], None]
    _joins: list[Errand] = field(default_factory=list)
    _planned: list[range] = field(default_factory=list)

    def start(self, alignments: Alignments) -> None:
        """What all ranks do together. It leaves calling in the backlog, and the BAM files being joined."""
        pipeline, remaining, job = self.pipeline, self.remaining, self.job
        job.focus_on(self.sample.name)
        if stages.DUPLICATES not in remaining:
            job.world.once(lambda: self._check_own_bam(alignments))
        job.world.once(lambda: self.retire(remaining))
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

    def retire(self, redone: list[str]) -> None:
        self.clear_merged_outputs()
        self.pipeline.checkpoints.retire(self.sample, redone)

    def _check_own_bam(self, alignments: Alignments) -> None:
        facts, found = (
            self.pipeline.checkpoints.require(self.sample, stages.DUPLICATES, False).facts,
            alignments.survey.records,
        )
        account = {"records were written": facts.get("records", found), "read again": found}
        check_balance(f"{self.sample.name}'s BAM file", account)

    def finish(self) -> None:
        job = self.job
        job.focus_on(self.sample.name)
        job.backlog.finish(self.sample.key, partial(job.progress.update, "call"))
        job.world.once(lambda: job.world.wait_for_peers(lambda: all(join.is_done() for join in self._joins)))
        self.gather()

    def gather(self) -> None:
        job, caller, gatherer = self.job, self.pipeline.caller, self.pipeline.gatherer
        if caller and gatherer and stages.FILTERING in self.remaining:
            # On the first node, which alone writes checkpoints: NFS shows it another node's files late.
            by = int(np.argmax(job.world.allgather(caller.gatk.jvm.has_started and job.world.node_number == 0)))
            job.progress.say(job.world.once(job.traced("filter", lambda: self._filter(caller, gatherer)), by=by))

    def _prepare(self, reads: Unprepared, caller: Caller) -> tuple[Duplicates, list[Task]]:
        sample, checkpoints, engine, job = self.sample, self.pipeline.checkpoints, self.pipeline.engine, self.job
        shards, self._planned[:] = caller.plan(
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
            self._start_joining("recalibrated.bam", parts, stages.RECALIBRATED_BAM)
        return prepared.duplicates, tasks

    def _earlier_table(self) -> str | None:
        checkpoints = self.pipeline.checkpoints
        if stages.RECALIBRATION in self.remaining or stages.RECALIBRATION not in checkpoints.settings:
            return None
        has_table = checkpoints.require(self.sample, stages.RECALIBRATION).files
        return checkpoints.result(self.sample, "recal.table").read_text() if has_table else None

    def _record_table(self, prepared: Prepared) -> None:
        texts = {"recal.table": prepared.report} if prepared.report else {}
        self.pipeline.checkpoints.record(self.sample, stages.RECALIBRATION, texts=texts)

    def _count(self, counter: FragmentCounter, alignments: Alignments, duplicates: Duplicates) -> None:
        checkpoints = self.pipeline.checkpoints
        counts, totals, decision = counter.count(self.sample, alignments, duplicates)
        facts: dict[str, object] = {"strandedness": decision.strandedness, "strandedness_source": decision.source}
        facts["strandedness_doubt"] = decision.doubt
        if GENES in counts:
            facts |= {"counted_reads": int(counts[GENES].sum()), "genes_detected": int(np.count_nonzero(counts[GENES]))}
            facts |= {f"featurecounts_{name}": total for name, total in totals.items()}

        def record() -> None:
            checkpoints.folder_of(self.sample).mkdir(parents=True, exist_ok=True)
            with atomic(checkpoints.counts_of(self.sample)) as partial:
                np.savez_compressed(partial, allow_pickle=False, **counts)
            checkpoints.record(self.sample, stages.COUNTING, facts, kept=[checkpoints.counts_of(self.sample)])

        self.job.world.once(record)

    def _write_bam(self, alignments: Alignments, duplicates: Duplicates) -> None:
        sample, checkpoints = self.sample, self.pipeline.checkpoints
        parts, metrics, duplicate_share = sort_marked(sample, alignments, duplicates, self.pipeline.genome, self.job)

        def record_alignment() -> None:
            facts = {"layout": "paired" if sample.is_paired else "single", "quality_offset": sample.quality_offset}
            if sample.lanes:
                alignments.texts["pass1.SJ.out.tab"] = table = checkpoints.junctions_of(sample)
                facts["novel_junctions"] = novel_junctions(table)
            checkpoints.record(sample, stages.ALIGNMENT, facts | alignments.totals, alignments.texts)

        if stages.ALIGNMENT in self.remaining:
            self.job.world.once(record_alignment)
        facts = {"duplicate_share": duplicate_share, "records": alignments.survey.records}
        self._start_joining("bam", parts, stages.DUPLICATES, facts, {"duplicates.txt": metrics})

    def _start_joining(
        self,
        suffix: str,
        parts: int,
        stage: str,
        facts: Mapping[str, object] | None = None,
        texts: Mapping[str, str] | None = None,
    ) -> None:
        """The first rank makes a BAM file of its parts on the side, and then records the stage."""
        genome, job = self.pipeline.genome, self.job

        def steps() -> Steps:
            yield from join_bams([(self.sample, parts)], suffix, genome, job.world.node.cores, job)
            self.pipeline.checkpoints.record(self.sample, stage, facts, texts, with_index(suffix, genome))

        if job.world.is_first:
            self._joins.append(Errand(steps(), job.world))

    def _filter(self, caller: Caller, gatherer: Gatherer) -> str:
        sample, checkpoints = self.sample, self.pipeline.checkpoints
        folder = checkpoints.shard_folder(sample)
        if stages.CALLING in self.remaining:
            if not CallJournal(folder).header(CALLS):
                caller.call_nothing(sample, folder)
            whole = Journal(folder).compact()
            (journal := CallJournal(folder)).check_against(self._planned, f"calling {sample.name}")
            checkpoints.record(sample, stages.CALLING, kept=[whole])
        else:
            journal = CallJournal(folder)
            checkpoints.require(sample, stages.CALLING)
        calls = gatherer.write_sample(sample, journal)
        self.retire([stages.FILTERING])
        files = ["g.vcf.gz", "vcf.gz"] if gatherer.gatk.choices.gvcf else ["vcf.gz"]
        staged = [name + ending for name in files for ending in ("", index_suffix(gatherer.genome))]
        checkpoints.record(sample, stages.FILTERING, calls.facts(), staged=staged)
        return f"{calls.count:,} calls, of which {calls.passing:,} pass: {checkpoints.result(sample, 'vcf.gz')}"


def _copied_to(store: Store, batches: Iterable[Records]) -> Iterator[Records]:
    for records in batches:
        store.put(records.to_bytes())
        yield records
