"""`--joint`: CombineGVCFs and GenotypeGVCFs on all samples' gVCF files, region by region."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, compress, pairwise
from pathlib import Path

import numpy as np

from mpirna.engine.group import Group
from mpirna.engine.parts import Parts
from mpirna.engine.stage import CohortStage
from mpirna.errors import check_balance
from mpirna.formats.arrays import Ints
from mpirna.formats.files import refreshed
from mpirna.formats.gvcf import check_gvcf, read_by_index, read_gvcf, unfit_index
from mpirna.formats.state.call_journal import CALLS, CallWriter, Found
from mpirna.formats.vcf import Vcf, header_of, labelled, site_of, sites_in
from mpirna.genomics import intervals
from mpirna.genomics.calling.shards import HALO
from mpirna.genomics.cuts import BIN_BITS, bin_count, cut_evenly
from mpirna.inputs.setup import CallSetup
from mpirna.options.call import CallOptions
from mpirna.parallel.ranks import Waits
from mpirna.results.checkpoints import Checkpoint
from mpirna.results.tables import Facts
from mpirna.runtime.batches import each_bucket, shuffle_rows
from mpirna.stages.products import CALLS_MARKER, Member, members_of

_SHUFFLED_BITS = 22
"""Sites that differ only in so many bits are made distinct together."""


class GenotypeJointly(CohortStage):
    name, task, share, marker, is_intermediate = "joint genotyping", "joint genotyping", 20, "genotypes", True
    reads_results_of = CALLS_MARKER

    @staticmethod
    def depends_on(options: CallOptions) -> tuple[object, ...]:
        return (options.combinegvcfs_args,)

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._gatk, options = setup.gatk, setup.options
        # With arguments of the user's, GATK may report other sites than variants.
        self._needs_all_blocks = bool(options.combinegvcfs_args or options.genotypegvcfs_args)
        given = {number: sample.gvcf for number, sample in setup.study.samples.items() if sample.gvcf}
        warnings = setup.study.examine(lambda n: check_gvcf(given[n], setup.genome) if n in given else [], setup.job)
        for warning in chain.from_iterable(warnings.values()):
            setup.job.progress.warn(warning)
        self._requested = setup.requested.sites if given else None
        """The other samples' gVCF files cover no more than this anyway."""

    def run(self, group: Group, checkpoint: Checkpoint) -> Checkpoint:
        cohort = members_of(group)
        records_in = self._plan(cohort)
        parts = Parts(checkpoint.journal, CALLS, list(records_in), self.task, self._job)
        writer = CallWriter(checkpoint.journal)
        parts.queue(
            partial(self._genotype, cohort, region, records_in[region], writer) for region in parts.share_of_node()
        )
        parts.wait()
        self._job.world.once(lambda: checkpoint.save_alone(kept={parts.close(self.name): None}))
        return checkpoint

    def methods(self, facts: Mapping[int, Facts]) -> str:
        given = sum(bool(self._study.samples[number].gvcf) for number in facts)
        inputs = f"{given:,} of the {len(facts):,} samples were given as gVCF files. " if given else ""
        gatk = self._setup.named("GATK")
        return f"{inputs}All samples were genotyped together with CombineGVCFs and GenotypeGVCFs of {gatk}."

    def _plan(self, cohort: Sequence[Member]) -> dict[range, int]:
        """The regions, each with its number of gVCF records.

        They have about as many of the samples' own calls each, and are cut further where GATK would hold too much.
        """
        job, genome = self._job, self._genome
        calls, records, rows = np.zeros((3, bin_count(genome)), np.uint32)

        def variant_sites(members: Iterable[Member]) -> Iterator[tuple[Ints, Ints]]:
            for member in members:
                if own := member.gathered:
                    refreshed(own.destination.state / own.key)  # The first node wrote the marker and the files.
                    vcf = refreshed(own.destination.result("vcf.gz"))
                    own.require()
                    np.add.at(calls, sites_in(vcf, genome) >> BIN_BITS, np.uint32(1))
                for part in read_gvcf(member.gvcf, genome):
                    np.add.at(records, np.minimum(part.sites, genome.size) >> BIN_BITS, np.uint32(1))
                    sites = np.minimum(part.sites if self._needs_all_blocks else part.variant_sites, genome.size)
                    yield sites >> _SHUFFLED_BITS, sites

        members = job.tasks("plan regions", cohort[job.world.node_number :: len(job.world.nodes)], lambda own: own.name)
        buckets = shuffle_rows(job, "sites", variant_sites(members), (genome.size >> _SHUFFLED_BITS) + 1)
        for bucket in each_bucket(job, "plan regions", buckets):
            np.add.at(rows, np.unique(np.frombuffer(buckets.rows(bucket), np.int64)) >> BIN_BITS, np.uint32(1))
        calls, records, rows = (job.world.combine(own, np.add) for own in (calls, records, rows))

        def cut() -> dict[range, int]:
            limits, no_gaps = job.limits, np.empty(0, np.int64)
            edges = cut_evenly(calls / len(cohort), no_gaps, limits.joint_calls, 1, limits.fewest_shard_bins)
            for start, stop in pairwise(edges.tolist()):
                cells = rows[start:stop] * float(len(cohort)) + records[start:stop]
                edges = np.union1d(edges, start + cut_evenly(cells, no_gaps, limits.joint_genotypes, 1, 1))
            return {
                range(start << BIN_BITS, stop << BIN_BITS): int(records[start:stop].sum())
                for start, stop in pairwise(edges.tolist())
            }

        return job.world.once(cut)

    def _genotype(self, cohort: Sequence[Member], region: range, records: int, writer: CallWriter) -> Waits:
        gatk, genome, folder = self._gatk, self._genome, self._job.rank_scratch / "joint"
        with self._job.trace.task(self.task, genome.span_of(region), on_the_side=True) as task:
            folder.mkdir()
            yield gatk.combine(self._write_slices(cohort, region, records, folder), folder / "combined.vcf").is_done
            yield gatk.genotype(folder / "combined.vcf", folder / "cohort.vcf").is_done
            calls = Vcf.read(folder / "cohort.vcf").within(region, genome)
            if self._requested is not None:
                sites = np.array([site_of(record, genome) for record in calls.records], np.int64)
                calls = Vcf(
                    calls.header,
                    list(compress(calls.records, intervals.overlapping(sites, sites + 1, self._requested))),
                )
            writer.add(region, Found(calls))
            task.size = len(calls.records)
            shutil.rmtree(folder)

    def _write_slices(self, cohort: Sequence[Member], region: range, records: int, folder: Path) -> list[Path]:
        # Whether a `*` allele stays depends on the deletion that it stands for, which may start in the halo.
        genome, reach = self._genome, range(region.start - HALO, region.stop)
        seen, gvcfs = intervals.clipped(intervals.whole(genome), reach), [refreshed(own.gvcf) for own in cohort]
        parts = [read_by_index(gvcf, seen, genome) for gvcf in gvcfs]
        found = [_count_in(region, part.sites) for part in parts]
        if sum(found) != records:
            # Only reading them in full tells which file it is.
            for gvcf, own in zip(gvcfs, found, strict=True):
                if own != sum(_count_in(region, part.sites) for part in read_gvcf(gvcf, genome)):
                    raise unfit_index(gvcf)
        check_balance(genome.span_of(region), {"records were in the gVCF files": records, "are now": sum(found)})
        sites = np.unique(np.concatenate([part.variant_sites for part in parts]))
        # GATK sorts samples by name, so theirs here are their numbers.
        slices = [folder / f"{number:06}.vcf" for number in range(len(gvcfs))]
        for gvcf, part, file in zip(gvcfs, parts, slices, strict=True):
            with file.open("wb") as out:
                out.writelines(labelled(header_of(gvcf), [file.stem]))
                out.writelines([part.text] if self._needs_all_blocks else part.only_at(sites, genome))
        return slices


def _count_in(region: range, sites: Ints) -> int:
    return int(((region.start <= sites) & (sites < region.stop)).sum())
