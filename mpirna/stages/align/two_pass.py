"""STAR's two passes, spread over the ranks, with the result of `--twopassMode Basic`."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mpirna.engine.stage import SampleStage
from mpirna.errors import check_balance
from mpirna.formats.arrays import Ints
from mpirna.formats.fastq.apart import LanesApart
from mpirna.formats.records import Records
from mpirna.formats.star.log import UniqueBases
from mpirna.formats.state.markers import Settings
from mpirna.genomics.alignments import unique_bases_of
from mpirna.genomics.junctions import novel_junctions
from mpirna.genomics.library.figures import library_figures
from mpirna.genomics.sums import Sums
from mpirna.index.in_memory import PatchedIndex
from mpirna.index.shared import SharedIndex
from mpirna.inputs.sample import DROPS_MATE_NUMBERS, Sample
from mpirna.inputs.setup import CallSetup
from mpirna.options.call import CallOptions
from mpirna.options.settings import chimera_settings
from mpirna.report.citations import cited
from mpirna.results.checkpoints import Checkpoint
from mpirna.results.tables import Facts
from mpirna.runtime.programs import with_one_retry
from mpirna.stages.align.alignments import MAPPING_COLUMNS, AlignmentStage, AlignmentStore, mapping_totals_in
from mpirna.stages.align.passes import KeptReads, Passes, PassResult
from mpirna.stages.products import Alignments, ChimericJunctions
from mpirna.stages.reads import alignment_methods

_TABLE = "pass1.SJ.out.tab"
_SNPS_AT_ONCE = 100_000
SecondIndex = SharedIndex | PatchedIndex


@dataclass(frozen=True)
class FoundJunctions:
    """The result of a sample's first pass."""

    checkpoint: Checkpoint
    reads: KeptReads | None = None
    """The reads, if they were kept for the second pass. It otherwise reads the files again."""

    def table(self) -> str:
        """Return the text of the first pass's SJ.out.tab."""
        return self.checkpoint.read(self.checkpoint.destination.state / _TABLE).decode()

    def facts(self) -> dict[str, Any]:
        """Return the first pass's facts. A marker of an earlier release may lack any of them."""
        return self.checkpoint.require(reads_all=False).facts


class FirstPass(SampleStage):
    """Scatter the reads, and find junctions with STAR's filters off. The ranks' tables are summed and filtered once."""

    name = "the first pass"
    task = "pass 1"
    progress_share = 65
    marker = "junctions"
    is_intermediate = True
    reads_fastq = True

    @staticmethod
    def depends_on(options: CallOptions) -> tuple[object, ...]:
        return (
            options.star_args,
            options.max_intron,
            options.umi_pattern,
            options.umi_pattern2,
            options.trim,
            options.fastp_args,
            options.preprocess,
        )

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._setup = setup
        self._passes = Passes(setup)
        self._trim_settings = setup.trim_settings

    def also_depends_on(self, sample: Sample) -> Settings:
        settings = self._setup.index_settings | self._trim_settings
        if any(lane.drops_mate_numbers for lane in sample.lanes):
            settings[DROPS_MATE_NUMBERS] = True
        return settings

    def run(self, sample: Sample, checkpoint: Checkpoint) -> FoundJunctions:
        # With pooled junctions, all samples' reads would wait on scratch at once.
        keeps_reads = self._setup.options.junctions != "pooled"
        lanes = LanesApart(sample.lanes)

        with self._setup.index as view:
            result, reads = with_one_retry(
                lambda is_first: self._passes.first(sample, view, lanes, keeps_reads), self._job
            )
        self._setup.study.require(sample.number)
        sums = self._job.world.combine(self._passes.sums.take([sample.number]), Sums.merge)
        lane_reads = self._job.world.combine(lanes.counts, np.maximum).tolist()
        facts: dict[str, object] = {"lane_reads": lane_reads, "library": library_figures(sums.of(sample.number))}
        checkpoint.save(facts, kept={checkpoint.destination.state / _TABLE: result.junctions.encode()})
        return FoundJunctions(checkpoint, reads)

    def restore(self, sample: Sample, checkpoint: Checkpoint) -> FoundJunctions:
        return FoundJunctions(checkpoint)


class SecondPass(AlignmentStage):
    """Align the reads on the index with the new junctions. The alignments stay on the node that made them."""

    name = "alignment"
    task = "pass 2"
    progress_share = 75
    reads_fastq = True
    main_columns = (*MAPPING_COLUMNS, "junctions", "novel_junctions")

    @staticmethod
    def depends_on(options: CallOptions) -> tuple[object, ...]:
        return (options.junctions,)

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._passes = Passes(setup)
        self._genotypes = setup.genotypes
        self._wasp_samples = setup.genotypes.names if setup.options.ase else {}
        """The samples whose reads get STAR's WASP test."""

    def also_depends_on(self, sample: Sample) -> Settings:
        # Even an empty setting would rename the later stages' journals, and so lose an earlier release's work.
        settings = chimera_settings(self._setup.options)
        if sample.number in self._wasp_samples:
            settings["--genotypes for WASP"] = self._genotypes.setting_of(sample.number)
        return settings

    def run(self, sample: Sample, checkpoint: Checkpoint, first: FoundJunctions, index: SecondIndex) -> Alignments:
        job = self._job
        pass_began = time.time()
        lane_reads = job.world.once(first.facts).get("lane_reads", [])
        lanes = LanesApart(sample.lanes, are_counted=bool(lane_reads))
        if sample.number in self._wasp_samples:
            self._passes.snps = job.world.node.once(lambda: self._write_wasp_snps(sample))
        else:
            self._passes.snps = None

        chimeras = self._chimeras_of(sample, lanes, lane_reads)

        def attempt(is_first: bool) -> tuple[PassResult, AlignmentStore, UniqueBases]:
            if chimeras:
                chimeras.files.clear()
            keeper = self._keeper_for(sample)
            unique_bases = unique_bases_of(Records.join([]))

            def keep(records: Records) -> None:
                lanes.renumber(records, lane_reads)
                unique_bases[:] += unique_bases_of(records)
                keeper.add(records)

            # The first attempt uses up the kept reads, so a second one reads the files again.
            result = self._passes.second(sample, view, lanes, first.reads if is_first else None, keep, chimeras)
            return result, keeper, UniqueBases(*job.world.combine(unique_bases, np.add).tolist())

        with index as view:
            result, keeper, unique_bases = with_one_retry(attempt, job)
        alignments, facts = self._gathered(sample, keeper, result.totals.reads, result.totals.dropped)
        kept = facts["uniquely_mapped"] + facts["multi_mapped"]
        # STAR's log does not count a read as mapped if it writes its chimeric alignments.
        mapped = result.counts.mapped_reads + self._setup.options.chimeras_in_bam * result.counts.chimeric_reads
        check_balance(f"pass 2 of {sample.name}", {"reads were mapped": mapped, "kept": kept})
        if chimeras:
            chimeras.totals[sample.number] = mapping_totals_in(facts)
        job_began = time.time() - job.trace.now()
        log = result.counts.log_text(result.totals.bases, unique_bases, job_began, pass_began)

        def record() -> None:
            first_table = first.table()
            texts = {_TABLE: first_table, "SJ.out.tab": result.junctions, "Log.final.out": log}
            found = {"junctions": result.junctions.count("\n"), "novel_junctions": novel_junctions(first_table)}
            checkpoint.save_alone(facts | found | first.facts().get("library", {}), texts)

        job.world.once(record)
        return replace(alignments, chimeras=chimeras)

    def methods(self, facts: Mapping[int, Facts]) -> str:
        whose = "all samples" if self._setup.options.junctions == "pooled" else "the same sample"
        sentences = alignment_methods(self._setup, " in two passes")
        sentences += f" The second pass used the splice junctions that the first had found in {whose}."
        tested = (number for number in facts if number in self._wasp_samples)
        if any(len(self._genotypes.of(number).heterozygous) for number in tested):
            return f"{sentences} Reads at heterozygous SNPs were tested for mapping bias with STAR's {cited('WASP')}."
        return sentences

    def _chimeras_of(self, sample: Sample, lanes: LanesApart, lane_reads: Sequence[int]) -> ChimericJunctions | None:
        def samples_and_reads(provisional: Ints) -> tuple[Ints, Ints]:
            return np.full(len(provisional), sample.number), lanes.true_numbers(provisional, lane_reads)

        folder = self._job.scratch_of(sample.number) / f"chimeras-{self._job.world.rank}"
        return ChimericJunctions(folder, sample.groups, samples_and_reads) if self._setup.options.chimeras else None

    def _write_wasp_snps(self, sample: Sample) -> Path | None:
        """Write the sample's heterozygous SNPs as a VCF for STAR. Return the file, or None if there are none."""
        snps = self._genotypes.of(sample.number).heterozygous
        vcf = self._job.scratch_of(sample.number) / "wasp.vcf"
        vcf.parent.mkdir(exist_ok=True)
        with vcf.open("w") as file:
            for start in range(0, len(snps), _SNPS_AT_ONCE):
                stop = min(start + _SNPS_AT_ONCE, len(snps))
                rows = snps.take(np.arange(start, stop)).described(self._genome)
                for contig, position, _, ref, alt in rows:
                    file.write(f"{contig}\t{position}\t.\t{ref}\t{alt}\t.\t.\t.\tGT\t0/1\n")
        return vcf if len(snps) else None
