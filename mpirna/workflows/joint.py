"""`--joint`: CombineGVCFs and GenotypeGVCFs on all samples' gVCF files, region by region."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.call_journal import CallJournal, CallWriter, Found, reusable_stretches
from mpirna.formats.files import refreshed
from mpirna.formats.markers import Marker, Settings, digest_of
from mpirna.formats.vcf import Vcf, header_of, index_suffix, labelled, records_overlapping, sites_in
from mpirna.genomics import intervals
from mpirna.genomics.cuts import BIN_BITS, bin_count, cut_evenly
from mpirna.genomics.shards import HALO
from mpirna.parallel.backlog import Steps
from mpirna.workflows.call_checkpoints import Checkpoints
from mpirna.workflows.gathering import Gatherer
from mpirna.workflows.job import Job
from mpirna.workflows.sample import Sample
from mpirna.workflows.stages import FILTERING

STAGE = "joint genotyping"
_NAME = "cohort.vcf.gz"


def cohort_settings(samples: Sequence[Sample], checkpoints: Checkpoints) -> Settings:
    return {"the samples": digest_of([(own.name, checkpoints.settings_of(own, FILTERING)) for own in samples])}


def cohort_changes(settings: Settings, checkpoints: Checkpoints) -> list[str] | None:
    """The settings that differ from those of cohort.vcf.gz, or None if there is no whole one."""
    marker = None if checkpoints.is_afresh else Marker.read(checkpoints.out / ".mpirna" / "cohort.json")
    return marker.changes(settings) if marker and marker.is_intact(checkpoints.out) else None


@dataclass(frozen=True)
class JointGenotyper:
    samples: Sequence[Sample]
    gatherer: Gatherer
    checkpoints: Checkpoints
    job: Job

    def write_cohort(self, own_settings: Settings, staging: Path, clear_merged_outputs: Callable[[], None]) -> None:
        job, out = self.job, self.checkpoints.out
        settings = own_settings | cohort_settings(self.samples, self.checkpoints)
        marker_path, journal = out / ".mpirna" / "cohort.json", out / ".mpirna" / f"cohort-{digest_of(settings)}"

        def gather() -> None:
            names = [sample.name for sample in self.samples]
            (gathered := CallJournal(journal)).check_against(plan, STAGE)
            calls = self.gatherer.write_filtered(gathered, names, staging / _NAME)
            files = [_NAME, _NAME + index_suffix(self.gatherer.genome)]
            clear_merged_outputs()
            for path in (marker_path, *(out / name for name in files)):
                path.unlink(missing_ok=True)
            published = [(staging / name).replace(out / name) for name in files]
            Marker.of(settings, published, out, vars(calls)).write(marker_path)
            for folder in journal.parent.glob("cohort-*"):
                shutil.rmtree(folder)
            job.progress.say(f"{calls.count:,} sites in the cohort, of which {calls.passing:,} pass: {out / _NAME}")

        if job.world.once(lambda: cohort_changes(settings, self.checkpoints) == []):
            return
        plan, writer = self._plan(), CallWriter(journal)
        done = job.world.once(lambda: reusable_stretches(journal, plan))
        regions = [region for region in plan if region not in done]
        own = regions[job.world.node_number :: len(job.world.nodes)]
        job.backlog.add(STAGE, [partial(self._genotype, region, writer) for region in own])
        job.backlog.finish(STAGE, partial(job.progress.update, STAGE))
        job.world.once(job.traced("filter", gather))

    def _plan(self) -> list[range]:
        """Regions with about as many of the samples' own calls each."""
        world, limits, genome = self.job.world, self.job.limits, self.gatherer.genome
        calls = np.zeros(bin_count(genome), np.uint32)
        for sample in self.samples[world.rank :: world.size]:
            refreshed(self.checkpoints.folder_of(sample) / "*")
            refreshed(self.checkpoints.result(sample, "vcf.gz"))
            self.checkpoints.require(sample, FILTERING)
            np.add.at(calls, sites_in(self.checkpoints.result(sample, "vcf.gz"), genome) >> BIN_BITS, np.uint32(1))
        costs, no_gaps = world.combine(calls, np.add) / len(self.samples), np.empty(0, np.int64)
        edges = cut_evenly(costs, no_gaps, limits.joint_calls, 1, limits.fewest_shard_bins) << BIN_BITS
        return [range(*pair) for pair in pairwise(edges.tolist())]

    def _genotype(self, region: range, writer: CallWriter) -> Steps:
        gatk, genome, folder = self.gatherer.gatk, self.gatherer.genome, self.job.rank_scratch / "joint"
        # Whether a `*` allele stays depends on the deletion that it stands for, which may start in the halo.
        seen = intervals.clipped(intervals.whole(genome), range(region.start - HALO, region.stop + HALO))
        with self.job.trace.task(STAGE, genome.span_of(region), on_the_side=True) as task:
            folder.mkdir()
            slices = [self._slice(sample, seen, folder) for sample in self.samples]
            yield gatk.combine(slices, folder / "combined.vcf").is_done
            yield gatk.genotype(folder / "combined.vcf", folder / "cohort.vcf").is_done
            calls = Vcf.read(folder / "cohort.vcf").within(region, genome)
            writer.add(region, Found(calls))
            task.size = len(calls.records)
            shutil.rmtree(folder)

    def _slice(self, sample: Sample, sites: Ints, folder: Path) -> Path:
        """GATK sorts samples by name, so theirs here are their numbers."""
        gvcf, name = refreshed(self.checkpoints.result(sample, "g.vcf.gz")), f"{sample.number:06}"
        with (folder / f"{name}.vcf").open("wb") as out:
            out.writelines(labelled(header_of(gvcf), [name]))
            out.writelines(records_overlapping(gvcf, sites, self.gatherer.genome))
        return folder / f"{name}.vcf"
