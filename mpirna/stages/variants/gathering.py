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
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import CallSetup
from mpirna.options.call import CallOptions
from mpirna.results.checkpoints import Checkpoint
from mpirna.results.tables import Facts, Tables
from mpirna.stages.products import CALLS_MARKER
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

    def run(self, sample: Sample, checkpoint: Checkpoint, queued: QueuedCalls) -> Checkpoint:
        job = self._job
        # This waits until all of the sample's shards are called.
        called = queued()
        destination = checkpoint.destination
        filters = self._filters
        filters.finish_checks()

        def gather() -> None:
            journal = CallJournal(called.journal)
            staged = filters.suffixes
            called.require()
            if self._options.gvcf:
                header = with_samples_and_notes(journal.header(BLOCKS), [sample.name], filters.notes)
                lines = chain(header, self._stitcher.stitched(journal.records(BLOCKS)))
                write_indexed(destination.staged("g.vcf.gz"), lines, self._genome)
                staged = [*(f"g.{suffix}" for suffix in staged), *staged]
            records = (record for _, shard_records in journal.records(CALLS) for record in shard_records)
            vcf = Vcf([], [])
            job.world.wait_through(filters.apply(journal.header(CALLS), records, [sample.name], vcf))
            job.world.wait_through(filters.refine(vcf.records, is_cohort=False))
            write_indexed(destination.staged("vcf.gz"), chain(vcf.header, vcf.records), self._genome)
            if self._options.annotate:
                rows = (effects.table_row(sample.name, record) for record in vcf.records)
                write_table(destination.staged(VARIANT_TABLE), effects.COLUMNS, rows, "\t")
                staged = [VARIANT_TABLE, *staged]
            calls = Calls(pair_hmm=journal.pair_hmm)
            for record in vcf.records:
                calls.add(record)
            job.trace.count(calls.count)
            checkpoint.save_alone(calls.facts(), staged=staged)
            job.progress.say(f"{calls.count:,} calls, of which {calls.passing:,} pass: {destination.result('vcf.gz')}")

        job.world.once(job.traced(self.task, gather))
        return checkpoint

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
