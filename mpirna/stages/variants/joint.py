"""`--joint`: CombineGVCFs and GenotypeGVCFs on all samples' gVCF files, region by region, and then the filters."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.files import refreshed
from mpirna.formats.state.call_journal import CallJournal, CallWriter, Found, close_journal, reusable_stretches
from mpirna.formats.vcf import Vcf, header_of, labelled, records_overlapping, sites_in
from mpirna.genomics import intervals
from mpirna.genomics.calling.shards import HALO
from mpirna.genomics.cuts import BIN_BITS, bin_count, cut_evenly
from mpirna.inputs.setup import CallSetup
from mpirna.options.call import CallOptions
from mpirna.parallel.backlog import Waits
from mpirna.results.checkpoints import Checkpoint
from mpirna.runner.stage import CohortStage
from mpirna.stages.variants.calling import CallShards
from mpirna.stages.variants.gathering import VCF_SUFFIXES, Gather, VcfWriter


@dataclass(frozen=True)
class Cohort:
    """What a stage of all samples together gets in place of a sample."""

    vcfs: Sequence[Checkpoint]
    """Of the samples that have not failed, in the sheet's order."""
    name: str = ""
    number: int = -1


class GenotypeJointly(CohortStage):
    name, task, share, marker, only_serves_others = "joint genotyping", "joint genotyping", 20, "genotypes", True
    made_from = CallShards

    @staticmethod
    def depends_on(options: CallOptions) -> tuple[object, ...]:
        return (options.combinegvcfs_args,)

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._gatk = setup.gatk

    def run(self, cohort: Cohort, checkpoint: Checkpoint) -> Checkpoint:
        job, journal = self._job, checkpoint.journal
        planned, writer = self._plan(cohort), CallWriter(journal)
        done = job.world.once(lambda: reusable_stretches(journal, planned))
        own = [region for region in planned if region not in done][job.world.node_number :: len(job.world.nodes)]
        job.backlog.add(self.task, [partial(self._genotype, cohort, region, writer) for region in own])
        job.backlog.finish(self.task, partial(job.progress.update, self.task))
        job.world.once(lambda: checkpoint.save_alone(kept={close_journal(journal, planned, self.name): None}))
        return checkpoint

    def _plan(self, cohort: Cohort) -> list[range]:
        """Regions with about as many of the samples' own calls each."""
        world, limits, genome = self._job.world, self._job.limits, self._genome
        calls = np.zeros(bin_count(genome), np.uint32)
        for own in cohort.vcfs[world.rank :: world.size]:
            refreshed(own.place.state / own.key)  # The first node wrote the marker and the files.
            vcf = refreshed(own.place.result("vcf.gz"))
            own.require()
            np.add.at(calls, sites_in(vcf, genome) >> BIN_BITS, np.uint32(1))
        costs, no_gaps = world.combine(calls, np.add) / len(cohort.vcfs), np.empty(0, np.int64)
        edges = cut_evenly(costs, no_gaps, limits.joint_calls, 1, limits.fewest_shard_bins) << BIN_BITS
        return [range(*pair) for pair in pairwise(edges.tolist())]

    def _genotype(self, cohort: Cohort, region: range, writer: CallWriter) -> Waits:
        gatk, genome, folder = self._gatk, self._genome, self._job.rank_scratch / "joint"
        # Whether a `*` allele stays depends on the deletion that it stands for, which may start in the halo.
        seen = intervals.clipped(intervals.whole(genome), range(region.start - HALO, region.stop + HALO))
        with self._job.trace.task(self.task, genome.span_of(region), on_the_side=True) as task:
            folder.mkdir()
            # GATK sorts samples by name, so theirs here are their numbers.
            slices = [folder / f"{number:06}.vcf" for number in range(len(cohort.vcfs))]
            for own, file in zip(cohort.vcfs, slices, strict=True):
                self._write_slice(refreshed(own.place.result("g.vcf.gz")), seen, file)
            yield gatk.combine(slices, folder / "combined.vcf").is_done
            yield gatk.genotype(folder / "combined.vcf", folder / "cohort.vcf").is_done
            calls = Vcf.read(folder / "cohort.vcf").within(region, genome)
            writer.add(region, Found(calls))
            task.size = len(calls.records)
            shutil.rmtree(folder)

    def _write_slice(self, gvcf: Path, sites: Ints, file: Path) -> None:
        with file.open("wb") as out:
            out.writelines(labelled(header_of(gvcf), [file.stem]))
            out.writelines(records_overlapping(gvcf, sites, self._genome))


class FilterCohort(CohortStage):
    name, task, share, marker, outputs = "filtering", "filter", 1, "cohort", VCF_SUFFIXES
    made_from = Gather

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._writer = VcfWriter(setup)

    def run(self, cohort: Cohort, checkpoint: Checkpoint, genotyped: Checkpoint) -> None:
        job, place, names = self._job, checkpoint.place, [own.place.name for own in cohort.vcfs]

        def gather() -> None:
            journal = CallJournal(genotyped.journal)
            genotyped.require()
            calls = self._writer.write_filtered(journal, names, place.staged("vcf.gz"))
            checkpoint.save_alone(vars(calls), staged=self._writer.suffixes)
            job.progress.say(
                f"{calls.count:,} sites in the cohort, of which {calls.passing:,} pass: {place.result('vcf.gz')}"
            )

        job.world.once(job.traced(self.task, gather))
