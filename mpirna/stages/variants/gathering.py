"""From the journal of a sample's shards to its filtered VCF."""

import shutil
from collections.abc import Mapping, Sequence
from itertools import chain

from mpirna.engine.stage import Checkpoints, SampleStage
from mpirna.formats.state.call_journal import BLOCKS, CALLS, CallJournal
from mpirna.formats.state.markers import Settings
from mpirna.formats.tables import write_table
from mpirna.formats.vcf import Vcf, with_samples_and_notes, write_indexed
from mpirna.genomics.calling import effects
from mpirna.genomics.calling.calls import Calls
from mpirna.genomics.calling.reference_blocks import Stitcher
from mpirna.genomics.calling.support import Support
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import CallSetup
from mpirna.options.call import CallOptions
from mpirna.results.checkpoints import Checkpoint
from mpirna.results.tables import Facts, Tables
from mpirna.stages.products import CALLS_MARKER
from mpirna.stages.streams import records_in
from mpirna.stages.variants.calling import QueuedCalls
from mpirna.stages.variants.filtering import Filters

VARIANT_TABLE = "variants.tsv"
VCF_SUFFIXES = ("vcf.gz", "vcf.gz.tbi", "vcf.gz.csi")


class Gather(SampleStage):
    """The first rank joins the shards' calls and filters them, since the cluster filter looks at neighbours."""

    name = "filtering"
    task = "filter"
    progress_share = 2
    marker = CALLS_MARKER
    outputs = (*(f"g.{suffix}" for suffix in VCF_SUFFIXES), VARIANT_TABLE, *VCF_SUFFIXES)
    merged_outputs = (VARIANT_TABLE,)
    main_columns = ("calls", "passing_calls", "snps", "indels", "ti_tv")

    @staticmethod
    def depends_on(options: CallOptions) -> tuple[object, ...]:
        return (
            options.editing_sites,
            options.max_fs,
            options.min_qd,
            options.cluster_size,
            options.cluster_window,
            options.variantfiltration_args,
            options.filtermutectcalls_args,
            options.filters,
            options.flag_editing,
            options.min_depth,
            options.min_gq,
            options.annotate,
            options.mito_code,
        )

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._filters = Filters(setup)
        self._options = setup.options
        self._stitcher = Stitcher(setup.genome, setup.requested.sites, setup.ploidies)

    def also_depends_on(self, sample: Sample) -> Settings:
        return self._filters.settings

    def writes(self, suffix: str, sample: Sample) -> bool:
        if suffix == VARIANT_TABLE:
            return self._options.annotate
        return self._options.gvcf or suffix in VCF_SUFFIXES

    def merged_names(self) -> Sequence[str]:
        return self.merged_outputs if self._options.annotate else ()

    def finish_checks(self) -> None:
        self._filters.finish_checks()

    def run(
        self, sample: Sample, checkpoint: Checkpoint, queued: QueuedCalls, bam: Checkpoint | None = None
    ) -> Checkpoint:
        """Write the sample's VCF. With the checkpoint of its `bam`, calls are also filtered by what the reads show."""
        job = self._job
        # This waits until all of the sample's shards are called.
        called = queued()
        self._filters.finish_checks()
        vcf = Vcf([], [])

        def gather() -> None:
            called.require()
            journal = CallJournal(called.journal)
            records = (record for _, shard_records in journal.records(CALLS) for record in shard_records)
            names = [sample.name]
            if sample.normal is not None:
                names.append(self._study.entries[sample.normal].name)
            job.world.wait_through(
                self._filters.apply(journal.header(CALLS), records, names, vcf, journal.callable_sites)
            )

        job.world.once(job.traced(self.task, gather))
        if bam:
            self._filter_by_reads(vcf.records, bam)
        job.world.once(job.traced(self.task, lambda: self._write(sample, checkpoint, CallJournal(called.journal), vcf)))
        return checkpoint

    def _filter_by_reads(self, records: list[bytes], bam: Checkpoint) -> None:
        """Filter the first rank's records in place, by the alignments that all ranks go through. Collective."""
        job = self._job
        known = self._setup.known_sites()
        support = job.world.once(lambda: Support.for_novel_snps(records, self._genome, known))
        for alignments in records_in(bam.destination.result("bam"), self.task, job):
            support.add(alignments, self._genome)
        support = job.world.reduce(support, Support.merge)
        job.world.once(lambda: support.add_filters(records, self._genome))

    def _write(self, sample: Sample, checkpoint: Checkpoint, journal: CallJournal, vcf: Vcf) -> None:
        """Take the last steps of filtering, write the sample's files, and save the checkpoint. For the first rank."""
        job = self._job
        destination = checkpoint.destination
        filters = self._filters
        staged = filters.suffixes
        if self._options.gvcf:
            header = with_samples_and_notes(journal.header(BLOCKS), [sample.name], filters.notes)
            lines = chain(header, self._stitcher.stitched(journal.records(BLOCKS)))
            write_indexed(destination.staged("g.vcf.gz"), lines, self._genome)
            staged = [*(f"g.{suffix}" for suffix in staged), *staged]
        job.world.wait_through(filters.refine(vcf.records, is_cohort=False))
        write_indexed(destination.staged("vcf.gz"), chain(vcf.header, vcf.records), self._genome)
        if self._options.annotate:
            rows = (effects.table_row(sample.name, record) for record in vcf.records)
            write_table(destination.staged(VARIANT_TABLE), effects.COLUMNS, rows, "\t")
            staged = [VARIANT_TABLE, *staged]
        calls = Calls.of(vcf.records)
        calls.pair_hmm = journal.pair_hmm
        job.trace.count(calls.count)
        checkpoint.save_alone(calls.facts(), staged=staged)
        job.progress.say(f"{calls.count:,} calls, of which {calls.passing:,} pass: {destination.result('vcf.gz')}")

    def recorded(self, facts: Facts) -> Mapping[str, object]:
        return {"calls": vars(Calls.from_facts(facts))}

    def write_merged(self, checkpoints: Checkpoints, tables: Tables) -> None:
        """Join all samples' own tables of variants under one header."""
        if not self._options.annotate:
            return
        with tables.out.staged(VARIANT_TABLE).open("wb") as merged:
            for checkpoint in checkpoints.values():
                with checkpoint.destination.result(VARIANT_TABLE).open("rb") as table:
                    header = table.readline()
                    if merged.tell() == 0:
                        merged.write(header)
                    shutil.copyfileobj(table, merged)
        tables.out.publish(VARIANT_TABLE)

    def methods(self, facts: Mapping[int, Facts]) -> str:
        return self._filters.methods()
