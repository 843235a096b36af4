"""`call --gene-counts` and `--exon-counts`: featureCounts on batches of whole fragments, where they lie."""

import shutil
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.bam import as_blocks, unsorted_header
from mpirna.formats.genome import Genome
from mpirna.formats.growing_bam import GrowingBam
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.genomics.duplicates import flag_duplicates
from mpirna.genomics.genes import Genes
from mpirna.genomics.strandedness import Decision, ExonStrands, decide
from mpirna.genomics.tallies import Totals
from mpirna.tools.counter import CounterCall
from mpirna.tools.featurecounts import FeatureCounts
from mpirna.workflows.alignments import Alignments
from mpirna.workflows.call_options import CallOptions
from mpirna.workflows.job import Job
from mpirna.workflows.prepare import Duplicates
from mpirna.workflows.sample import Sample
from mpirna.workflows.study import Study

GENES, EXONS = "genes", "exons"


@dataclass(frozen=True)
class _Level:
    rows: Genes
    counter: FeatureCounts


class FragmentCounter:
    def __init__(self, counter: FeatureCounts, study: Study, genome: Genome, options: CallOptions, job: Job) -> None:
        self._study, self._genome, self._flag, self._job = study, genome, options.strandedness, job
        self._needs_bases, self._strands = counter.needs_bases, ExonStrands(study.genes, genome)
        self._levels = {GENES: _Level(study.genes, counter)} if options.gene_counts else {}
        if options.exon_counts:
            # A fragment counts for every exon that it touches, as with featureCounts -f -O.
            setup = replace(counter.setup, arguments=[*counter.setup.arguments, "-O"])
            self._levels[EXONS] = _Level(study.genes.exon_by_exon(), FeatureCounts(setup))
        self.rows = {name: level.rows for name, level in self._levels.items()}
        for name, rows in self.rows.items():
            job.world.node.once(partial(rows.write_numbered, self._gtf(name)))
        if counter.arguments:
            job.world.once(lambda: counter.try_arguments(self._gtf(next(iter(self.rows))), genome))

    def count(
        self, sample: Sample, alignments: Alignments, duplicates: Duplicates
    ) -> tuple[dict[str, Ints], dict[str, int], Decision]:
        """The counts by level, featureCounts' totals for genes, and the strandedness that they were made with."""
        job, decision = self._job, self._decide_strandedness(sample, alignments)
        counts = {name: np.zeros(len(rows.ids), np.int64) for name, rows in self.rows.items()}
        start_bam = partial(GrowingBam, job.rank_scratch / "uncounted.bam", as_blocks(unsorted_header(self._genome)))
        bam, totals = start_bam(), Totals(1)
        for records in alignments.batches.records("gather fragments"):
            flag_duplicates(records, duplicates.bits)
            bam.add(records.for_counting(self._needs_bases), 0)
            if bam.reads >= FeatureCounts.batch_reads:
                self._count_file(bam.finish(), sample, decision, counts, totals)
                bam = start_bam()
        if bam.reads:
            with job.trace.task("count"):
                self._count_file(bam.finish(), sample, decision, counts, totals)
        counts = {name: job.world.combine(own, np.add) for name, own in counts.items()}
        return counts, job.world.combine(totals, Totals.merge).row(0), decision

    def _decide_strandedness(self, sample: Sample, alignments: Alignments) -> Decision:
        """From the sample alone, so that it is the same in any batch."""
        evidence = np.zeros((2, 1), np.int64)
        for records in alignments.batches.records("strandedness"):
            evidence[:, 0] += [reads.sum() for reads in self._strands.evidence(AlignedReads(records)).values()]
        given = self._flag or self._study.entries[sample.number].strandedness
        (decision,) = decide([given], "flag" if self._flag else "sheet", *self._job.world.combine(evidence, np.add))
        self._study.warn_about([sample.number] * bool(decision.doubt), decision.doubt, self._job)
        return decision

    def _count_file(
        self, bam: Path, sample: Sample, decision: Decision, counts: dict[str, Ints], totals: Totals
    ) -> None:
        for name, level in self._levels.items():
            folder = level.counter.work_folder(bam=bam, gtf=self._gtf(name))
            found = level.counter.count(CounterCall(folder, ["bam"], "gtf", sample.is_paired, decision.strandedness))
            counts[name][found.genes] += found.table[:, 0]
            totals.add([0], found.totals if name == GENES else {})
            shutil.rmtree(folder)
        bam.unlink()

    def _gtf(self, level: str) -> Path:
        return self._job.node_scratch / f"{level}.gtf"
