"""STAR's two passes, spread over the ranks, with the result of `--twopassMode Basic`."""

import operator
import pickle
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from mpirna.engine.stage import SampleStage
from mpirna.errors import MpirnaError, check_balance
from mpirna.formats.fastq import Reads
from mpirna.formats.fastq.apart import LanesApart
from mpirna.formats.records import Records
from mpirna.formats.star.index import StarIndex
from mpirna.formats.star.log import StarCounts, UniqueBases
from mpirna.formats.state.markers import Settings
from mpirna.genomics.alignments import unique_bases_of
from mpirna.genomics.junctions import Junctions, novel_junctions
from mpirna.genomics.library.figures import library_figures
from mpirna.genomics.sums import Sums
from mpirna.index.in_memory import InMemoryIndex, PatchedIndex
from mpirna.index.shared import SharedIndex
from mpirna.inputs.sample import DROPS_MATE_NUMBERS, Sample
from mpirna.inputs.setup import CallSetup
from mpirna.options.call import CallOptions
from mpirna.results.checkpoints import Checkpoint
from mpirna.results.tables import Facts
from mpirna.runtime.batches import Batches, BatchWriter
from mpirna.runtime.programs import with_one_retry
from mpirna.stages.align.alignments import MAPPING_COLUMNS, AlignmentStage, Keeper
from mpirna.stages.align.driver import align, crashing_together
from mpirna.stages.products import Alignments
from mpirna.stages.reads import ReadScatter, alignment_methods
from mpirna.tools.aligner import AlignerCall
from mpirna.tools.star import Star

_TABLE = "pass1.SJ.out.tab"
_WASP = ("--varVCFfile", "snps", "--waspOutputMode", "SAMtag")
_SNPS_AT_ONCE = 100_000
SecondIndex = SharedIndex | PatchedIndex


@dataclass(frozen=True)
class FoundJunctions:
    checkpoint: Checkpoint
    chunks: Batches[Reads] | None = None
    """The reads, if they were kept for the second pass. It otherwise reads the files again."""

    def table(self) -> str:
        return self.checkpoint.read(self.checkpoint.destination.state / _TABLE).decode()

    def facts(self) -> dict[str, Any]:
        """A marker of an earlier release may lack any."""
        return self.checkpoint.require(reads_all=False).facts


class FirstPass(SampleStage):
    """Scatter the reads, and find junctions with STAR's filters off. The ranks' tables are summed and filtered once."""

    name, task, share, marker, is_intermediate = "the first pass", "pass 1", 65, "junctions", True
    reads_fastq = True

    @staticmethod
    def depends_on(options: CallOptions) -> tuple[object, ...]:
        steps = options.umi_pattern, options.umi_pattern2, options.trim, options.fastp_args, options.preprocess
        return options.star_args, options.max_intron, *steps

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._setup = setup
        self._passes = _Passes(setup)
        self._trim_settings = setup.trim_settings

    def also_depends_on(self, sample: Sample) -> Settings:
        settings = self._setup.index_settings | self._trim_settings
        if any(lane.drops_mate_numbers for lane in sample.lanes):
            settings[DROPS_MATE_NUMBERS] = True
        return settings

    def run(self, sample: Sample, checkpoint: Checkpoint) -> FoundJunctions:
        # With pooled junctions, all samples' reads would wait on scratch at once.
        keeps_reads, lanes = self._setup.options.junctions != "pooled", LanesApart(sample.lanes)

        def attempt(is_first: bool) -> tuple[_Pass, Batches[Reads]]:
            kept = BatchWriter(self._job.scratch_of(sample.number) / "reads", self._job)
            done = self._passes.on_files(1, sample, view, lanes, kept if keeps_reads else None, lambda records: None)
            return done, kept.take_all(pickle.loads)

        with self._setup.index as view:
            done, chunks = with_one_retry(attempt, self._job)
        self._setup.study.require(sample.number)
        sums = self._job.world.combine(self._passes.sums.take([sample.number]), Sums.merge)
        facts: dict[str, object] = {"lane_reads": self._job.world.combine(lanes.counts, np.maximum).tolist()}
        facts["library"] = library_figures(sums.of(sample.number))
        checkpoint.save(facts, kept={checkpoint.destination.state / _TABLE: done.junctions.encode()})
        return FoundJunctions(checkpoint, chunks if keeps_reads else None)

    def restore(self, sample: Sample, checkpoint: Checkpoint) -> FoundJunctions:
        return FoundJunctions(checkpoint)


class SecondPass(AlignmentStage):
    """Align the reads on the index with the new junctions. The alignments stay on the node that made them."""

    name, task, share = "alignment", "pass 2", 75
    reads_fastq = True
    main_columns = (*MAPPING_COLUMNS, "junctions", "novel_junctions")

    @staticmethod
    def depends_on(options: CallOptions) -> tuple[object, ...]:
        return (options.junctions,)

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._passes, self._genotypes = _Passes(setup), setup.genotypes
        self._tested = setup.genotypes.names if setup.options.ase else {}
        """The samples whose reads get STAR's WASP test."""

    def also_depends_on(self, sample: Sample) -> Settings:
        if sample.number not in self._tested:
            return {}  # Even an empty setting would give the later stages other journals than they had.
        return {"--genotypes for WASP": self._genotypes.setting_of(sample.number)}

    def run(self, sample: Sample, checkpoint: Checkpoint, first: FoundJunctions, index: SecondIndex) -> Alignments:
        job, began = self._job, time.time()
        lane_reads = job.world.once(first.facts).get("lane_reads", [])
        lanes = LanesApart(sample.lanes, are_counted=bool(lane_reads))
        self._passes.snps = (
            job.world.node.once(lambda: self._wasp_snps(sample)) if sample.number in self._tested else None
        )

        def attempt(is_first: bool) -> tuple[_Pass, Keeper, UniqueBases]:
            keeper, unique = self._keeper_for(sample), unique_bases_of(Records.join([]))

            def keep(records: Records) -> None:
                lanes.renumber(records, lane_reads)
                unique[:] += unique_bases_of(records)
                keeper.add(records)

            if first.chunks and is_first:  # The first attempt uses them up.
                done = self._passes.on_chunks(
                    2, sample, view, first.chunks.each(self.task, True, job.roles.aligns), keep
                )
            else:
                done = self._passes.on_files(2, sample, view, lanes, None, keep)
            return done, keeper, UniqueBases(*job.world.combine(unique, np.add).tolist())

        with index as view:
            done, keeper, unique = with_one_retry(attempt, job)
        alignments, facts = self._gathered(sample, keeper, done.reads, done.dropped)
        kept = facts["uniquely_mapped"] + facts["multi_mapped"]
        check_balance(f"pass 2 of {sample.name}", {"reads were mapped": done.counts.mapped_reads, "kept": kept})
        log = done.counts.log_text(done.bases, unique, time.time() - job.trace.now(), began)

        def record() -> None:
            texts = {_TABLE: first.table(), "SJ.out.tab": done.junctions, "Log.final.out": log}
            found = {"junctions": done.junctions.count("\n"), "novel_junctions": novel_junctions(texts[_TABLE])}
            checkpoint.save_alone(facts | found | first.facts().get("library", {}), texts)

        job.world.once(record)
        return alignments

    def methods(self, facts: Mapping[int, Facts]) -> str:
        whose = "all samples'" if self._setup.options.junctions == "pooled" else "each sample's own"
        sentences = alignment_methods(self._setup, f" in two passes, the second with {whose} junctions")
        has_wasp = any(len(self._genotypes.of(number).heterozygous) for number in facts if number in self._tested)
        return f"{sentences} STAR's WASP filter tested the reads at heterozygous SNPs." if has_wasp else sentences

    def _wasp_snps(self, sample: Sample) -> Path | None:
        """The sample's heterozygous ones, if it has any."""
        snps, vcf = self._genotypes.of(sample.number).heterozygous, self._job.scratch_of(sample.number) / "wasp.vcf"
        vcf.parent.mkdir(exist_ok=True)
        with vcf.open("w") as file:
            for at in range(0, len(snps), _SNPS_AT_ONCE):
                rows = snps.take(np.arange(at, min(at + _SNPS_AT_ONCE, len(snps)))).described(self._genome)
                file.writelines(
                    f"{contig}\t{place}\t.\t{ref}\t{alt}\t.\t.\t.\tGT\t0/1\n" for contig, place, _, ref, alt in rows
                )
        return vcf if len(snps) else None


@dataclass(frozen=True)
class _Pass:
    """Over all ranks. Only the first has the table of junctions."""

    counts: StarCounts
    junctions: str
    reads: int
    bases: int
    dropped: int


class _Passes:
    def __init__(self, setup: CallSetup) -> None:
        self._setup, self._star = setup, cast(Star, setup.aligner)
        self._genome, self._study, self._job = setup.genome, setup.study, setup.job
        self._scatter, self._chunk_reads = ReadScatter(setup, False), setup.options.chunk_reads
        self.snps: Path | None = None
        """For STAR's WASP test."""
        self.sums = self._scatter.sums

    def on_files(
        self,
        number: int,
        sample: Sample,
        view: Path,
        lanes: LanesApart,
        kept: BatchWriter | None,
        take: Callable[[Records], None],
    ) -> _Pass:
        """A bad file fails the sample."""
        world, steps = self._job.world, self._scatter.steps
        readers = min(lanes.most_readers, world.size)
        self.sums.take([sample.number])  # Of an attempt that failed.
        source = lanes.chunks(world.rank, readers, self._chunk_reads)

        def keeping(reads: Reads) -> Reads:
            if kept:
                kept.put(pickle.dumps(reads))
            return reads

        with self._scatter.scatter(
            f"pass {number}", source, readers, lambda chunk: str(chunk.first_record)
        ) as arriving:
            done = self.on_chunks(number, sample, view, (keeping(reads) for _, reads in arriving), take)
        if self._scatter.faults:
            self._study.fail(sample.number, self._scatter.faults[0][1])
        elif steps and not done.reads:
            self._study.fail(sample.number, f"{steps[-1].label}: it left no reads. Check what it does.")
        elif steps:
            self._job.progress.say(f"{sample.name}: pre-processing left {done.reads:,} reads or pairs")
        return done

    def on_chunks(
        self, number: int, sample: Sample, view: Path, chunks: Iterator[Reads], take: Callable[[Records], None]
    ) -> _Pass:
        job, names, sums = self._job, self._genome.names, np.zeros(3, np.int64)
        junctions, counts = Junctions.parse("", names), StarCounts()

        def counted(reads: Reads) -> Reads:
            sums[:] += reads.count, reads.bases, reads.dropped
            return reads

        def read_files(folder: Path) -> None:
            nonlocal junctions, counts
            if isinstance(self._setup.index, InMemoryIndex):
                self._star.check_attached(folder)
            junctions = Junctions.parse((folder / "SJ.out.tab").read_text(), names)
            counts = StarCounts.parse((folder / "Log.final.out").read_text())

        folder = self._star.work_folder(index=view, **({"snps": self.snps} if self.snps else {}))
        mates, more = 2 if sample.is_paired else 1, _WASP if self.snps else ()
        call = AlignerCall(folder, self._genome, mates, more, number, job.limits.batch_bytes)
        with crashing_together(chunks, job):
            for records in align(
                self._star, call, map(counted, chunks), sample.groups, read_files, f"pass {number}", job
            ):
                take(records)
        junctions, counts = job.world.combine(junctions, operator.add), job.world.combine(counts, operator.add)
        table = junctions.filtered(StarIndex(view).contig_starts).text(names) if job.world.is_first else ""
        done = _Pass(counts, table, *job.world.combine(sums, np.add).tolist())
        if counts.input_reads != done.reads:
            raise MpirnaError(
                f"STAR was sent {done.reads:,} reads but counted {counts.input_reads:,}. "
                f"Check that {self._star.path} is a working STAR."
            )
        return done
