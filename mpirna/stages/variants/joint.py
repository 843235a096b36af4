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
from mpirna.formats.state.call_journal import CALLS, CallWriter, StretchCalls
from mpirna.formats.vcf import Vcf, header_of, site_of, sites_in, with_samples_and_notes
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
"""Sites that differ only in this many low bits go to the same bucket, where their repeats are dropped."""


class GenotypeJointly(CohortStage):
    """It cuts the genome into regions, and genotypes all samples together in each."""

    name = "joint genotyping"
    task = "joint genotyping"
    progress_share = 20
    marker = "genotypes"
    is_intermediate = True
    reads_results_of = CALLS_MARKER

    @staticmethod
    def depends_on(options: CallOptions) -> tuple[object, ...]:
        return (options.combinegvcfs_args,)

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._gatk = setup.gatk
        options = setup.options
        # With arguments of the user's, GATK may report other sites than variants.
        self._needs_all_blocks = bool(options.combinegvcfs_args or options.genotypegvcfs_args)
        given = {number: sample.gvcf for number, sample in setup.study.samples.items() if sample.gvcf}
        warnings = setup.study.examine(
            lambda number: check_gvcf(given[number], setup.genome) if number in given else [], setup.job
        )
        for warning in chain.from_iterable(warnings.values()):
            setup.job.progress.warn(warning)
        self._requested = setup.requested.sites if given else None
        """The intervals to which calls are limited. Only a given gVCF can cover more, so without one it is None."""

    def run(self, group: Group, checkpoint: Checkpoint) -> Checkpoint:
        cohort = members_of(group)
        record_counts = self._plan(cohort)
        parts = Parts(checkpoint.journal, CALLS, list(record_counts), self.task, self._job)
        writer = CallWriter(checkpoint.journal)
        parts.queue(
            partial(self._genotype, cohort, region, record_counts[region], writer) for region in parts.share_of_node()
        )
        parts.wait()
        self._job.world.once(lambda: checkpoint.save_alone(kept={parts.close(self.name): None}))
        return checkpoint

    def methods(self, facts: Mapping[int, Facts]) -> str:
        given = sum(bool(self._study.samples[number].gvcf) for number in facts)
        inputs = f"{given:,} of the {len(facts):,} samples were given as gVCF files. " if given else ""
        gatk = self._setup.named("GATK")
        return f"{inputs}All samples were genotyped jointly with CombineGVCFs and GenotypeGVCFs in {gatk}."

    def _plan(self, cohort: Sequence[Member]) -> dict[range, int]:
        """Return the regions, each with its number of gVCF records. Collective.

        They have about as many of the samples' own calls each, and are cut further where GATK would hold too much.
        """
        job = self._job
        genome = self._genome
        # Each of these has a count for every bin of the genome.
        calls, records, distinct_sites = np.zeros((3, bin_count(genome)), np.uint32)

        def routed_sites(members: Iterable[Member]) -> Iterator[tuple[Ints, Ints]]:
            """Count the members' calls and gVCF records, and yield the sites to genotype as (buckets, sites)."""
            for member in members:
                gathered = member.gathered
                if gathered:
                    # The first node wrote the marker and the files.
                    refreshed(gathered.destination.state / gathered.key)
                    vcf = refreshed(gathered.destination.result("vcf.gz"))
                    gathered.require()
                    np.add.at(calls, sites_in(vcf, genome) >> BIN_BITS, np.uint32(1))
                for part in read_gvcf(member.gvcf, genome):
                    np.add.at(records, np.minimum(part.sites, genome.size) >> BIN_BITS, np.uint32(1))
                    sites = np.minimum(part.sites if self._needs_all_blocks else part.variant_sites, genome.size)
                    yield sites >> _SHUFFLED_BITS, sites

        share_of_node = cohort[job.world.node_number :: len(job.world.nodes)]
        members = job.tasks("plan regions", share_of_node, lambda member: member.name)
        bucket_count = (genome.size >> _SHUFFLED_BITS) + 1
        buckets = shuffle_rows(job, "sites", routed_sites(members), bucket_count)
        for bucket in each_bucket(job, "plan regions", buckets):
            bins = np.unique(np.frombuffer(buckets.rows(bucket), np.int64)) >> BIN_BITS
            np.add.at(distinct_sites, bins, np.uint32(1))
        calls = job.world.combine(calls, np.add)
        records = job.world.combine(records, np.add)
        distinct_sites = job.world.combine(distinct_sites, np.add)

        def cut() -> dict[range, int]:
            limits = job.limits
            no_gaps = np.empty(0, np.int64)
            edges = cut_evenly(calls / len(cohort), no_gaps, limits.joint_calls, 1, limits.fewest_shard_bins)
            for start, stop in pairwise(edges.tolist()):
                # GATK holds a genotype for every sample at every site, and the gVCF records too.
                genotypes = distinct_sites[start:stop] * float(len(cohort)) + records[start:stop]
                edges = np.union1d(edges, start + cut_evenly(genotypes, no_gaps, limits.joint_genotypes, 1, 1))
            return {
                range(start << BIN_BITS, stop << BIN_BITS): int(records[start:stop].sum())
                for start, stop in pairwise(edges.tolist())
            }

        return job.world.once(cut)

    def _genotype(self, cohort: Sequence[Member], region: range, record_count: int, writer: CallWriter) -> Waits:
        """Genotype one region, and add its calls to the journal."""
        gatk = self._gatk
        genome = self._genome
        folder = self._job.rank_scratch / "joint"
        with self._job.trace.task(self.task, genome.span_of(region), on_the_side=True) as task:
            folder.mkdir()
            slices = self._write_slices(cohort, region, record_count, folder)
            yield gatk.combine(slices, folder / "combined.vcf").is_done
            yield gatk.genotype(folder / "combined.vcf", folder / "cohort.vcf").is_done
            calls = Vcf.read(folder / "cohort.vcf").within(region, genome)
            if self._requested is not None:
                sites = np.array([site_of(record, genome) for record in calls.records], np.int64)
                is_requested = intervals.overlapping(sites, sites + 1, self._requested)
                calls = Vcf(calls.header, list(compress(calls.records, is_requested)))
            writer.add(region, StretchCalls(calls))
            task.size = len(calls.records)
            shutil.rmtree(folder)

    def _write_slices(self, cohort: Sequence[Member], region: range, record_count: int, folder: Path) -> list[Path]:
        """Write each sample's gVCF records for the region into the folder, and return the files.

        `record_count` is how many the plan found there. The files' indexes must give as many.
        """
        genome = self._genome
        # Whether a `*` allele stays depends on the deletion that it stands for, which may start in the halo.
        with_halo = range(region.start - HALO, region.stop)
        wanted = intervals.clipped(intervals.whole(genome), with_halo)
        gvcfs = [refreshed(member.gvcf) for member in cohort]
        parts = [read_by_index(gvcf, wanted, genome) for gvcf in gvcfs]
        found = [_count_in(region, part.sites) for part in parts]
        if sum(found) != record_count:
            # Only reading the files in full tells which of them has a bad index.
            for gvcf, found_by_index in zip(gvcfs, found, strict=True):
                found_in_full = sum(_count_in(region, part.sites) for part in read_gvcf(gvcf, genome))
                if found_by_index != found_in_full:
                    raise unfit_index(gvcf)
        check_balance(genome.span_of(region), {"records were in the gVCF files": record_count, "are now": sum(found)})
        sites = np.unique(np.concatenate([part.variant_sites for part in parts]))
        # GATK sorts samples by name, so they are named by their numbers here.
        slices = [folder / f"{number:06}.vcf" for number in range(len(gvcfs))]
        for gvcf, part, file in zip(gvcfs, parts, slices, strict=True):
            with file.open("wb") as out:
                out.writelines(with_samples_and_notes(header_of(gvcf), [file.stem]))
                out.writelines([part.text] if self._needs_all_blocks else part.only_at(sites, genome))
        return slices


def _count_in(region: range, sites: Ints) -> int:
    """Return how many of the sites lie in the region."""
    return int(((region.start <= sites) & (sites < region.stop)).sum())
