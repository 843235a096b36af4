"""HaplotypeCaller on shards, each a task that a rank can do on the side."""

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
from mpirna.formats.bam import ReadGroup, convert_to_bam, index_bam, read_bam, sorted_header, write_bam
from mpirna.formats.records import Records
from mpirna.formats.sites.bed import THOUSANDS_SETTING
from mpirna.formats.state.call_journal import CALLS, CallJournal, CallWriter, Found
from mpirna.formats.state.markers import Settings
from mpirna.formats.vcf import Vcf
from mpirna.genomics.calling.shards import Shard, Shards, deepest_locus
from mpirna.genomics.intervals import bed_text, intersection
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
from mpirna.stages.variants.warm_up import WarmUp
from mpirna.tools.gatk import pairhmm

QueuedCalls = Callable[[], Checkpoint]
"""It returns when the checkpoint's journal has every shard. Collective."""

_NOT_LOADED = (
    "GATK could not load mpirna's PairHMM, and calls more slowly with its own ({}). Check that programs may run from "
    "--scratch, and that mpirna was installed on a system like this one. Until then, --pairhmm gatk may be faster."
)


class CallShards(SampleStage):
    """Shuffle the pieces to shards, and queue those, the costliest first. Ranks call them whenever they would idle."""

    name, task, marker, is_intermediate = "calling", "call", "calls", True

    @staticmethod
    def depends_on(options: CallOptions) -> tuple[object, ...]:
        where = options.intervals, options.exclude
        how = options.calling, options.gvcf, options.ploidy, options.min_confidence, options.dbsnp, options.region_step
        return *where, *how, options.haplotypecaller_args, options.genotypegvcfs_args, options.pairhmm

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._gatk, self._selection, self._requested = setup.gatk, setup.selection, setup.requested
        self._region_step, self._version = setup.options.region_step, setup.version_of("GATK")
        self.share = 70 if setup.options.calling == "fast" else 250

    def also_depends_on(self, sample: Sample) -> Settings:
        limits = self._job.limits
        settings = self._version | {"the shards' size": (limits.shard_cost, limits.fewest_shard_bins)}
        if self._selection.mode == "fast":
            # A plain "fast" marks calls that were thinned.
            settings["--calling"] = "fast, at full depth"
        if self._requested.has_thousands:
            settings |= THOUSANDS_SETTING
        return settings

    def warm_up(self, index_bytes: int) -> None:
        """In the time that STAR leaves ranks idle."""
        self._job.backlog.before_tasks = WarmUp(self._gatk, index_bytes, self._job)

    def run(self, sample: Sample, checkpoint: Checkpoint, pieces: Pieces, recalibrate: Recalibrator) -> QueuedCalls:
        job, journal = self._job, checkpoint.journal
        shards = job.world.once(lambda: self._plan(pieces))
        planned = [shards[n].owned for n, cost in enumerate(shards.costs) if cost]
        parts = Parts(journal, CALLS, planned, self.task, job)
        costs_left = [0 if shards[n].owned in parts.finished else cost for n, cost in enumerate(shards.costs)]
        shards = replace(shards, costs=costs_left)
        buckets, writer = self._send_to_shards(sample, pieces, shards), CallWriter(journal)
        call = partial(self._call_shard, sample, buckets, recalibrate, writer)
        parts.queue(partial(call, n, shards[n]) for n in buckets.numbers if shards.costs[n])

        def record() -> None:
            if not CallJournal(journal).header(CALLS):
                job.world.wait_through(self._call_nothing(sample, journal))
            checkpoint.save_alone(kept={parts.close(f"calling {sample.name}"): None})

        def wait() -> Checkpoint:
            parts.wait()
            job.world.once(record)
            return checkpoint

        return wait

    def restore(self, sample: Sample, checkpoint: Checkpoint) -> QueuedCalls:
        return lambda: checkpoint

    def methods(self, facts: Mapping[int, Facts]) -> str:
        options = self._setup.options
        sentences = (
            [f"Each region's reads then went through {file_names(self._region_step)}."] if self._region_step else []
        )
        where = f" within {file_names(options.intervals)}" if options.intervals else ""
        where += f" outside {file_names(options.exclude)}" if options.exclude else ""
        windows = ", around candidate sites" if options.calling == "fast" else ""
        sentences.append(
            f"Variants were called{where} with the HaplotypeCaller of {self._setup.named('GATK')}, without "
            f"soft-clipped bases, at a ploidy of {options.ploidy.recorded()} and a confidence of at least "
            f"{options.min_confidence:g}{windows}."
        )
        if any(pairhmm.is_ours(name) for found in facts.values() for name in found.get("pair_hmm", [])):
            sentences.append("It scored reads with mpirna's implementation of its PairHMM.")
        if options.gvcf:
            sentences.append("Each sample's gVCF was genotyped with GenotypeGVCFs.")
        return " ".join(sentences)

    def _plan(self, pieces: Pieces) -> Shards:
        piece_ends, limits = self._requested.only_nearby(pieces.survey.piece_ends), self._job.limits
        return Shards.plan(piece_ends, limits.shard_cost, limits.fewest_shard_bins)

    def _send_to_shards(self, sample: Sample, pieces: Pieces, shards: Shards) -> Buckets:
        """Nothing goes to a shard that costs nothing."""
        is_wanted = np.array(shards.costs) > 0

        def route(batch: Records) -> tuple[Records, Ints]:
            usable = self._selection.usable(batch) & self._requested.can_use(batch, self._genome)
            copies, numbers = shards.route(batch.take(usable), self._genome)
            wanted = is_wanted[numbers]
            return (copies, numbers) if wanted.all() else (copies.take(wanted), numbers[wanted])

        batches = pieces.batches.each("shuffle 2", last_use=True)
        return shuffle_records(self._job, self._job.scratch_of(sample.number) / "shards", batches, route, shards.costs)

    def _call_shard(
        self, sample: Sample, buckets: Buckets, recalibrate: Recalibrator, writer: CallWriter, number: int, shard: Shard
    ) -> Waits:
        genome, selection, found = self._genome, self._selection, Found()
        place = genome.span_of(shard.owned)
        with self._job.trace.task(self.task, f"{place} in {sample.name}", on_the_side=True) as task:
            pieces = selection.collect(batches_in(buckets, number, self._job.limits.batch_bytes))
            if len(pieces):
                task.name = f"{place}, deepest at {deepest_locus(pieces, genome)} in {sample.name}"
                pieces = recalibrate(pieces.in_htsjdk_order())
            if self._region_step and len(pieces):
                pieces = yield from self._user_step(self._region_step, sample.groups, pieces, place)
            pieces, windows = selection.focus(pieces, genome, shard.owned, shard.seen)
            task.size = len(pieces)
            if len(pieces) and (bed := bed_text(intersection(windows, self._requested.sites), genome)):
                found = yield from self._call(sample.groups, pieces, bed, "shard")
            writer.add(shard.owned, replace(found, calls=found.calls.within(shard.owned, genome)))

    def _call_nothing(self, sample: Sample, journal: Path) -> Waits:
        """With nothing to call there must still be a header."""
        found = yield from self._call(sample.groups, Records.join([]), f"{self._genome.names[0]}\t0\t1\n", "nothing")
        CallWriter(journal).add(range(0), found)

    def _call(
        self, groups: Sequence[ReadGroup], pieces: Records, bed: str, name: str
    ) -> Generator[Condition, None, Found]:
        gatk, stem = self._gatk, self._job.rank_scratch / name
        bam, intervals, called, genotyped = map(stem.with_suffix, (".bam", ".bed", ".1.vcf", ".2.vcf"))
        self._write_indexed(bam, groups, pieces)
        intervals.write_text(bed)
        yield (task := gatk.call(bam, intervals, called)).is_done
        pair_hmm = pairhmm.implementation_in(task.output or "")
        if gatk.jvm.has_our_pairhmm and not pairhmm.is_ours(pair_hmm):
            self._job.progress.warn(_NOT_LOADED.format(pair_hmm))
        if not gatk.choices.gvcf:
            return Found(Vcf.read(called), pair_hmm=pair_hmm)
        yield gatk.genotype(called, genotyped).is_done
        return Found(Vcf.read(genotyped), Vcf.read(called), pair_hmm)

    def _user_step(
        self, script: Path, groups: Sequence[ReadGroup], pieces: Records, place: str
    ) -> Generator[Condition, None, Records]:
        job, genome, folder = self._job, self._genome, self._job.rank_scratch / "step"
        folder.mkdir()
        link_genome(genome.fasta, folder / "genome.fa")
        self._write_indexed(folder / "in.bam", groups, pieces)
        label = f"--region-step {script}, on {place}"
        command = [str(script.absolute()), "in.bam", "out.bam", "genome.fa"]
        yield job.launcher.start(f"{label},", command, job.log_of("region-step"), cwd=folder).has_finished
        try:
            contigs = convert_to_bam(folder / "out.bam", folder / "plain.bam")
            if contigs != list(zip(genome.names, genome.lengths.tolist(), strict=True)):
                raise MpirnaError("its output has other contigs than its input.")
            pieces = Records.parse(Records.join(list(read_bam(folder / "plain.bam"))).data)
            check_records(pieces, genome)
            group_numbers(pieces, groups)
        except (MpirnaError, ValueError) as error:
            raise MpirnaError(f"{label}: {error} It must write a BAM file to its second argument.") from error
        shutil.rmtree(folder)
        return pieces.take(self._selection.usable(pieces)).in_htsjdk_order()

    def _write_indexed(self, bam: Path, groups: Sequence[ReadGroup], pieces: Records) -> None:
        write_bam(bam, sorted_header(self._genome, groups), [pieces])
        index_bam(bam, bam.with_suffix(".bam.csi" if self._genome.needs_csi else ".bai"))
