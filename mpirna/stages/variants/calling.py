"""Calling variants on shards, each a task that a rank can do on the side."""

import shutil
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mpirna.engine.parts import Parts
from mpirna.engine.stage import SampleStage
from mpirna.errors import MpirnaError
from mpirna.formats.arrays import Ints
from mpirna.formats.bam import ReadGroup, convert_to_bam, read_bam, write_indexed_bam
from mpirna.formats.records import Records
from mpirna.formats.sites.bed import THOUSANDS_SETTING
from mpirna.formats.state.call_journal import CALLS, CallJournal, CallWriter, StretchCalls
from mpirna.formats.state.markers import Settings
from mpirna.genomics.calling.shards import Shard, Shards, deepest_locus, share_of_deep_sites
from mpirna.genomics.intervals import intersection
from mpirna.genomics.record_checks import check_records, group_numbers
from mpirna.inputs.reference import link_genome
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import CallSetup
from mpirna.options.call import CallOptions
from mpirna.parallel.ranks import Condition, Waits
from mpirna.parallel.shuffle import Buckets
from mpirna.report.methods import file_names
from mpirna.results.checkpoints import Checkpoint
from mpirna.results.tables import Facts
from mpirna.runtime.batches import batches_in, shuffle_records
from mpirna.stages.products import Pieces, Recalibrator
from mpirna.stages.variants.callers import HaplotypeCaller, Mutect2
from mpirna.stages.variants.warm_up import WarmUp

QueuedCalls = Callable[[], Checkpoint]
"""A function that waits until the journal has every shard, and returns the checkpoint. Collective."""


class CallShards(SampleStage):
    """Shuffle the pieces to shards, and queue those, the costliest first. Ranks call them whenever they would idle."""

    name = "calling"
    task = "call"
    marker = "calls"
    is_intermediate = True

    @staticmethod
    def depends_on(options: CallOptions) -> tuple[object, ...]:
        return (
            options.intervals,
            options.exclude,
            options.calling,
            options.gvcf,
            options.ploidy,
            options.min_confidence,
            options.dbsnp,
            options.region_step,
            options.haplotypecaller_args,
            options.genotypegvcfs_args,
            options.pairhmm,
            options.caller,
            options.germline_resource,
            options.panel_of_normals,
            options.mutect2_args,
        )

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._gatk = setup.gatk
        self._caller = Mutect2(setup) if setup.options.is_somatic else HaplotypeCaller(setup)
        self._selection = setup.selection
        self._requested = setup.requested
        self._region_step = setup.options.region_step
        self._version = setup.version_of("GATK")
        self.progress_share = 70 if setup.options.calling == "fast" else 250

    def also_depends_on(self, sample: Sample) -> Settings:
        limits = self._job.limits
        settings = self._version | {"the shards' size": (limits.shard_cost, limits.fewest_shard_bins)}
        if self._selection.mode == "fast":
            # A plain "fast" marks calls that were thinned.
            settings["--calling"] = "fast, at full depth"
        if self._requested.has_thousands_separators:
            settings |= THOUSANDS_SETTING
        return settings | self._caller.settings_of(sample)

    def learn_from(self, checkpoints: Mapping[int, Mapping[str, Checkpoint]]) -> bool:
        return self._caller.learn_from(checkpoints)

    def warm_up(self, index_bytes: int) -> None:
        """Have this rank's JVM warm up in the time that STAR leaves the rank idle."""
        self._job.backlog.before_tasks = WarmUp(self._gatk, index_bytes, self._job)

    def run(self, sample: Sample, checkpoint: Checkpoint, pieces: Pieces, recalibrate: Recalibrator) -> QueuedCalls:
        job = self._job
        journal = checkpoint.journal
        self._caller.check_inputs(sample)
        shards = job.world.once(lambda: self._plan(pieces))
        planned = [shards[number].owned for number, cost in enumerate(shards.costs) if cost]
        parts = Parts(journal, CALLS, planned, self.task, job)
        costs_left = [0 if shards[number].owned in parts.finished else cost for number, cost in enumerate(shards.costs)]
        shards = replace(shards, costs=costs_left)
        buckets = self._send_to_shards(sample, pieces, shards)
        writer = CallWriter(journal)
        call = partial(self._call_shard, sample, buckets, recalibrate, writer)
        parts.queue(partial(call, number, shards[number]) for number in buckets.numbers if shards.costs[number])

        def record() -> None:
            if not CallJournal(journal).header(CALLS):
                job.world.wait_through(self._call_nothing(sample, journal))
            journal_file = parts.close(f"calling {sample.name}")
            checkpoint.save_alone(kept={journal_file: None})

        def wait() -> Checkpoint:
            parts.wait()
            job.world.once(record)
            return checkpoint

        return wait

    def restore(self, sample: Sample, checkpoint: Checkpoint) -> QueuedCalls:
        return lambda: checkpoint

    def methods(self, facts: Mapping[int, Facts]) -> str:
        options = self._setup.options
        sentences = []
        if self._region_step:
            sentences.append(
                f"Before calling, the reads of each region were processed with {file_names(self._region_step)}."
            )
        where = ""
        if options.intervals:
            where += f" within {file_names(options.intervals)}"
        if options.exclude:
            where += f" outside {file_names(options.exclude)}"
        sentences += self._caller.methods(where, facts)
        return " ".join(sentences)

    def _plan(self, pieces: Pieces) -> Shards:
        piece_ends = self._requested.only_nearby(pieces.survey.piece_ends)
        limits = self._job.limits
        return Shards.plan(piece_ends, limits.shard_cost, limits.fewest_shard_bins)

    def _send_to_shards(self, sample: Sample, pieces: Pieces, shards: Shards) -> Buckets:
        """Shuffle the usable pieces into a bucket for each shard. A shard that costs nothing gets none. Collective."""
        is_wanted = np.array(shards.costs) > 0

        def route(batch: Records) -> tuple[Records, Ints]:
            usable = self._selection.usable(batch) & self._requested.can_use(batch, self._genome)
            copies, numbers = shards.route(batch.take(usable), self._genome)
            wanted = is_wanted[numbers]
            if wanted.all():
                return copies, numbers
            return copies.take(wanted), numbers[wanted]

        batches = pieces.batches.each("shuffle 2", last_use=True)
        return shuffle_records(self._job, self._job.scratch_of(sample.number) / "shards", batches, route, shards.costs)

    def _call_shard(
        self, sample: Sample, buckets: Buckets, recalibrate: Recalibrator, writer: CallWriter, number: int, shard: Shard
    ) -> Waits:
        """Recalibrate one shard's pieces, call them, and add the calls to the journal."""
        genome = self._genome
        selection = self._selection
        found = StretchCalls()
        locus = genome.span_of(shard.owned)
        with self._job.trace.task(self.task, f"{locus} in {sample.name}", on_the_side=True) as task:
            pieces = selection.collect(batches_in(buckets, number, self._job.limits.batch_bytes))
            if len(pieces):
                task.name = f"{locus}, deepest at {deepest_locus(pieces, genome)} in {sample.name}"
                pieces = recalibrate(pieces.in_htsjdk_order())
            if self._region_step and len(pieces):
                pieces = yield from self._user_step(self._region_step, sample.groups, pieces, locus)
            pieces, windows = selection.focus(pieces, genome, shard.owned, shard.seen)
            task.size = len(pieces)
            sites = intersection(windows, self._requested.sites)
            if len(pieces) and len(sites):
                found = yield from self._caller.call(sample, pieces, sites, self._job.rank_scratch / "shard")
            if found.callable_sites and shard.seen != shard.owned:
                # Mutect2 has also counted the sites that the neighbouring shards own.
                owned_sites = round(found.callable_sites * share_of_deep_sites(pieces, genome, shard))
                found = replace(found, callable_sites=owned_sites)
            writer.add(shard.owned, replace(found, calls=found.calls.within(shard.owned, genome)))

    def _call_nothing(self, sample: Sample, journal: Path) -> Waits:
        """Run the caller without reads, so that a sample with nothing to call still gets a header."""
        first_base = self._genome.starts[0] + np.array([[0, 1]])
        found = yield from self._caller.call(sample, Records.join([]), first_base, self._job.rank_scratch / "nothing")
        CallWriter(journal).add(range(0), found)

    def _user_step(
        self, script: Path, groups: Sequence[ReadGroup], pieces: Records, locus: str
    ) -> Generator[Condition, None, Records]:
        """Run the script of --region-step on the pieces, check its output, and return the usable pieces, sorted."""
        job = self._job
        genome = self._genome
        folder = job.rank_scratch / "step"
        folder.mkdir()
        link_genome(genome.fasta, folder / "genome.fa")
        write_indexed_bam(folder / "in.bam", genome, groups, pieces)
        label = f"--region-step {script}, on {locus}"
        command = [str(script.absolute()), "in.bam", "out.bam", "genome.fa"]
        yield job.launcher.start(f"{label},", command, job.log_of("region-step"), cwd=folder).has_finished
        try:
            contigs = convert_to_bam(folder / "out.bam", folder / "plain.bam")
            if contigs != list(zip(genome.names, genome.lengths.tolist(), strict=True)):
                raise MpirnaError("its output has other contigs than its input.")
            pieces = Records.parse(Records.join(list(read_bam(folder / "plain.bam"))).data)
            check_records(pieces, genome)
            # This raises an error for a read group that the sample does not have.
            group_numbers(pieces, groups)
        except (MpirnaError, ValueError) as error:
            raise MpirnaError(f"{label}: {error} It must write a BAM file to its second argument.") from error
        shutil.rmtree(folder)
        return pieces.take(self._selection.usable(pieces)).in_htsjdk_order()
