"""HaplotypeCaller on shards, and the gathering and filtering of its calls."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mpirna import __version__
from mpirna.errors import MpirnaError
from mpirna.formats.arrays import Ints
from mpirna.formats.bam import index_bam, sorted_header, write_bam
from mpirna.formats.genome import Genome
from mpirna.formats.records import Records
from mpirna.formats.vcf import Vcf
from mpirna.genomics.intervals import bed_text
from mpirna.genomics.selection import Selection
from mpirna.genomics.shards import Shards
from mpirna.genomics.survey import Survey
from mpirna.parallel.shuffle import Buckets
from mpirna.tools.gatk import Gatk
from mpirna.workflows.job import Job
from mpirna.workflows.prepare import Prepared
from mpirna.workflows.routing import drain_records, shuffle_records
from mpirna.workflows.sample import Sample


@dataclass(frozen=True)
class ShardCalls:
    vcf: Vcf
    pair_hmm: str


@dataclass(frozen=True)
class Calls:
    count: int
    passing: int
    pair_hmm: list[str]


@dataclass(frozen=True)
class Caller:
    gatk: Gatk
    genome: Genome
    selection: Selection
    extra_arguments: Sequence[str]
    job: Job

    def plan(self, sample: Sample, survey: Survey) -> Shards:
        if not survey.piece_ends.any():
            raise MpirnaError(
                f"{sample.lanes[0].files[0]}: no read maps uniquely, so there is nothing to call. "
                "Is the genome that of the reads' organism?"
            )
        limits = self.job.limits
        return Shards.plan(survey.piece_ends, self.selection, limits.shard_cost, limits.fewest_shard_bins)

    def send_to_shards(self, shards: Shards, batches: Iterable[Records]) -> Buckets:
        def route(pieces: Records) -> tuple[Records, Ints]:
            return shards.route(pieces.take(self.selection.usable(pieces)), self.genome)

        return shuffle_records(self.job, "shards", batches, route, shards.costs)

    def call(
        self, sample: Sample, shards: Shards, prepared: Prepared, first_task: Callable[[], None]
    ) -> dict[int, ShardCalls]:
        """The calls of the shards that this rank took. One rank does `first_task` before it joins in."""
        job, calls = self.job, {}
        queue = job.tasks("call", prepared.shards.numbers, lambda number: self._place_of(shards[number].owned))
        if job.world.is_first:
            first_task()
        for number in queue:
            shard = shards[number]
            pieces = self.selection.collect(drain_records(prepared.shards, number))
            pieces, windows = self.selection.focus(pieces, self.genome, shard.owned, shard.seen)
            job.trace.count(len(pieces))
            if len(pieces) and (bed := bed_text(windows, self.genome)):
                pieces = prepared.recalibrate(pieces.in_htsjdk_order())
                found = self._run(sample, pieces, bed)
                calls[number] = ShardCalls(found.vcf.within(shard.owned, self.genome), found.pair_hmm)
        return calls

    def gather(self, sample: Sample, calls: dict[int, ShardCalls]) -> Calls:
        """Filtering comes after gathering, because the cluster filter looks at neighbours."""
        job = self.job
        # A rank that has called has a JVM running.
        by = int(np.argmax(job.world.allgather(bool(calls))))
        gathered = {number: found for part in job.world.gather(calls, by) for number, found in part.items()}

        def filter_and_write() -> Calls:
            parts = [gathered[number] for number in sorted(gathered)]
            # With nothing to call there must still be a header.
            parts = parts or [self._run(sample, Records.join([]), f"{self.genome.names[0]}\t0\t1\n")]
            raw, filtered = job.rank_scratch / "raw.vcf", job.rank_scratch / "filtered.vcf"
            Vcf(parts[0].vcf.header, [record for part in parts for record in part.vcf.records]).write(raw)
            self.gatk.filter(raw, filtered)
            notes = [f"##mpirnaVersion={__version__}", f"##mpirnaCalling={self.selection.mode}"]
            vcf = Vcf.read(filtered).labelled(sample.name, notes)
            vcf.write_indexed(sample.output("vcf.gz"), self.genome.needs_csi)
            job.trace.count(len(vcf.records))
            return Calls(len(vcf.records), vcf.passing(), sorted({part.pair_hmm for part in parts}))

        return job.world.once(job.traced("filter", filter_and_write), by=by)

    def _run(self, sample: Sample, pieces: Records, bed: str) -> ShardCalls:
        bam, intervals, vcf = (self.job.rank_scratch / f"shard.{suffix}" for suffix in ("bam", "bed", "vcf"))
        write_bam(bam, sorted_header(self.genome, sample.groups), [pieces])
        index_bam(bam, bam.with_suffix(".bam.csi" if self.genome.needs_csi else ".bai"))
        intervals.write_text(bed)
        pair_hmm = self.gatk.call(bam, intervals, vcf, self.extra_arguments)
        return ShardCalls(Vcf.read(vcf), pair_hmm)

    def _place_of(self, sites: range) -> str:
        site = max(sites.start, int(self.genome.starts[0]))
        contig = int(self.genome.contigs_at(np.array([site]))[0])
        return f"{self.genome.names[contig]}:{site - self.genome.starts[contig] + 1}"
