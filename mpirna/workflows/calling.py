"""HaplotypeCaller on shards, each a task that a rank can do on the side."""

import shutil
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.arrays import Ints
from mpirna.formats.bam import ReadGroup, convert_to_bam, index_bam, read_bam, sorted_header, write_bam
from mpirna.formats.call_journal import CallWriter, Found, reusable_stretches
from mpirna.formats.genome import Genome
from mpirna.formats.records import Records
from mpirna.formats.vcf import Vcf
from mpirna.genomics.intervals import bed_text, intersection
from mpirna.genomics.record_checks import check_records, group_numbers
from mpirna.genomics.selection import Selection
from mpirna.genomics.shards import Requested, Shards
from mpirna.genomics.survey import Survey
from mpirna.parallel.backlog import Steps
from mpirna.parallel.shuffle import Buckets
from mpirna.tools.gatk import Gatk, pair_hmm_in
from mpirna.workflows.job import Job
from mpirna.workflows.prepare import Prepared
from mpirna.workflows.routing import drain_records, shuffle_records
from mpirna.workflows.sample import Sample

Waits = Callable[[], object]


@dataclass(frozen=True)
class Caller:
    gatk: Gatk
    genome: Genome
    selection: Selection
    requested: Requested
    region_step: Path | None
    job: Job

    def plan(self, survey: Survey, journal: Path, is_wanted: bool) -> tuple[Shards, list[range]]:
        """The shards, and the sites of all that have reads. One that is not wanted, or is done, costs nothing."""
        limits, piece_ends = self.job.limits, self.requested.only_nearby(survey.piece_ends)
        shards = Shards.plan(piece_ends, self.selection, limits.shard_cost, limits.fewest_shard_bins)
        planned = [shards[n].owned for n, cost in enumerate(shards.costs) if cost]
        done = self.job.world.once(lambda: reusable_stretches(journal, planned))
        costs = [cost * (is_wanted and shards[n].owned not in done) for n, cost in enumerate(shards.costs)]
        return replace(shards, costs=costs), planned

    def send_to_shards(self, sample: Sample, shards: Shards, batches: Iterable[Records]) -> Buckets:
        def route(pieces: Records) -> tuple[Records, Ints]:
            usable = self.selection.usable(pieces) & self.requested.can_use(pieces, self.genome)
            copies, numbers = shards.route(pieces.take(usable), self.genome)
            wanted = np.array(shards.costs)[numbers] > 0
            return (copies, numbers) if wanted.all() else (copies.take(wanted), numbers[wanted])

        return shuffle_records(self.job, f"shards-{sample.number}", batches, route, shards.costs)

    def tasks(self, sample: Sample, shards: Shards, prepared: Prepared, journal: Path) -> list[Callable[[], Steps]]:
        """This node's, the costliest first."""
        writer, selection, genome = CallWriter(journal), self.selection, self.genome

        def call_shard(number: int) -> Steps:
            shard, found = shards[number], Found()
            place = genome.span_of(shard.owned)
            with self.job.trace.task("call", f"{place} in {sample.name}", on_the_side=True) as task:
                pieces = selection.collect(drain_records(prepared.shards, number))
                if self.region_step and len(pieces):
                    pieces = prepared.recalibrate(pieces.in_htsjdk_order())
                    pieces = yield from self._user_step(self.region_step, sample.groups, pieces, place)
                pieces, windows = selection.focus(pieces, genome, shard.owned, shard.seen)
                task.size = len(pieces)
                if len(pieces) and (bed := bed_text(intersection(windows, self.requested.sites), genome)):
                    pieces = pieces.in_htsjdk_order()
                    pieces = pieces if self.region_step else prepared.recalibrate(pieces)
                    found = yield from self._call(sample.groups, pieces, bed, "shard")
                writer.add(shard.owned, replace(found, calls=found.calls.within(shard.owned, genome)))

        return [partial(call_shard, number) for number in prepared.shards.numbers if shards.costs[number]]

    def call_nothing(self, sample: Sample, journal: Path) -> None:
        """With nothing to call there must still be a header."""

        def steps() -> Steps:
            found = yield from self._call(sample.groups, Records.join([]), f"{self.genome.names[0]}\t0\t1\n", "nothing")
            CallWriter(journal).add(range(0), found)

        for condition in steps():
            self.job.world.wait_until(condition)

    def _call(self, groups: Sequence[ReadGroup], pieces: Records, bed: str, name: str) -> Generator[Waits, None, Found]:
        gatk, stem = self.gatk, self.job.rank_scratch / name
        bam, intervals, called, genotyped = (
            stem.with_suffix(suffix) for suffix in (".bam", ".bed", ".1.vcf", ".2.vcf")
        )
        self._write_indexed(bam, groups, pieces)
        intervals.write_text(bed)
        yield (task := gatk.call(bam, intervals, called)).is_done
        pair_hmm = pair_hmm_in(task.output or "")
        if not gatk.choices.gvcf:
            return Found(Vcf.read(called), pair_hmm=pair_hmm)
        yield gatk.genotype(called, genotyped).is_done
        return Found(Vcf.read(genotyped), Vcf.read(called), pair_hmm)

    def _user_step(
        self, script: Path, groups: Sequence[ReadGroup], pieces: Records, place: str
    ) -> Generator[Waits, None, Records]:
        job, genome, folder = self.job, self.genome, self.job.rank_scratch / "step"
        folder.mkdir()
        for suffix in (".fa", ".fa.fai", ".dict"):
            (folder / f"genome{suffix}").symlink_to(genome.fasta.with_suffix(suffix))
        self._write_indexed(folder / "in.bam", groups, pieces)
        label, command = (
            f"--region-step {script}, on {place}",
            [str(script.absolute()), "in.bam", "out.bam", "genome.fa"],
        )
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
        return pieces.take(self.selection.usable(pieces))

    def _write_indexed(self, bam: Path, groups: Sequence[ReadGroup], pieces: Records) -> None:
        write_bam(bam, sorted_header(self.genome, groups), [pieces])
        index_bam(bam, bam.with_suffix(".bam.csi" if self.genome.needs_csi else ".bai"))
