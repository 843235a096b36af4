"""`call --gene-counts` and `--exon-counts`: featureCounts on batches of whole fragments, where they lie."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from io import BytesIO

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.records import DUPLICATE, Records
from mpirna.formats.state.markers import Settings
from mpirna.formats.tables import CountMatrix
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.genomics.strandedness import Decision, ExonStrands, decide
from mpirna.genomics.tallies import SparseCounts, Totals, count_facts
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import CallSetup
from mpirna.options.call import CallOptions
from mpirna.results.checkpoints import Checkpoint
from mpirna.runner.stage import SampleStage
from mpirna.stages.counts.counting import Counting, numbered_gtf
from mpirna.stages.products import Aligned, Marked
from mpirna.tools.featurecounts import FeatureCounts

GENES, EXONS = "genes", "exons"
_FILE = "counts.npz"


class CountFragments(SampleStage):
    name, task, share, marker = "counting", "gather fragments", 3, "counts"

    @staticmethod
    def depends_on(options: CallOptions) -> tuple[object, ...]:
        return options.gtf, options.gene_counts, options.exon_counts, options.featurecounts_args

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        study, genome, counter = setup.study, setup.genome, setup.tool("counter", "featurecounts")
        self._study, self._flag, self._version = study, setup.options.strandedness, setup.version_of(counter.program)
        self._strands = ExonStrands(study.genes, genome)
        self._cds_settings = setup.reference.cds_settings
        levels = {GENES: (study.genes, counter)} if setup.options.gene_counts else {}
        if setup.options.exon_counts:
            # A fragment counts for every exon that it touches, as with featureCounts -f -O.
            overlapping = FeatureCounts(replace(counter.setup, arguments=[*counter.setup.arguments, "-O"]))
            levels[EXONS] = study.genes.exon_by_exon(), overlapping
        self.ids = {level: rows.ids for level, (rows, _) in levels.items()}
        self._countings = {
            level: Counting(tool, numbered_gtf(rows, tool, level, genome, setup.job), None, study, genome, setup.job)
            for level, (rows, tool) in levels.items()
        }

    def also_depends_on(self, sample: Sample) -> Settings:
        strandedness = self._given_strandedness(sample)
        settings = self._version | self._cds_settings | {"the strandedness": strandedness}
        if not self._flag and strandedness != "auto":
            # Only the flag may contradict the reads.
            settings["who gives the strandedness"] = "the sheet"
        if sample.umis:
            settings["what is counted"] = "molecules"
        return settings

    def run(self, sample: Sample, checkpoint: Checkpoint, marked: Marked) -> None:
        number, decision = sample.number, self._decide_strandedness(sample, marked)
        if decision.contradiction:
            self._study.fail(number, decision.contradiction)
            self._study.require(number)
        for counting in self._countings.values():
            counting.decide({number: decision.strandedness})
        for records in marked.batches.each(self.task):
            counted = _without_duplicates(records) if sample.umis else records
            if not len(counted):
                continue
            batch = Aligned.of_sample(number, counted)
            for counting in self._countings.values():
                counting.add(batch)
                counting.between_chunks()
        counts = {
            level: own.gather().take_dense(number, len(self.ids[level])) for level, own in self._countings.items()
        }
        facts: dict[str, object] = {"strandedness": decision.strandedness, "strandedness_source": decision.source}
        if GENES in counts:
            tally = self._countings[GENES].counter_totals
            totals = self._job.world.combine(tally.totals, Totals.merge).row(number)
            facts |= {**count_facts(counts[GENES]), **tally.columns({tally.key: totals})}

        def record() -> None:
            np.savez_compressed(file := BytesIO(), allow_pickle=False, **counts)
            checkpoint.save_alone(
                facts | {"strandedness_doubt": decision.doubt}, kept={checkpoint.place.state / _FILE: file.getvalue()}
            )

        self._job.world.once(record)

    def columns(self, level: str, checkpoints: Mapping[int, Checkpoint]) -> Iterator[Ints]:
        """Each sample's counts of all `ids[level]`."""
        for checkpoint in checkpoints.values():
            with np.load(BytesIO(checkpoint.read(checkpoint.place.state / _FILE))) as stored:
                yield stored[level]

    def gene_matrix(self, checkpoints: Mapping[int, Checkpoint]) -> CountMatrix:
        counts = SparseCounts()
        for number, column in zip(checkpoints, self.columns(GENES, checkpoints), strict=True):
            counts.add(number, np.arange(len(column)), column)
        return counts.matrix({number: own.place.name for number, own in checkpoints.items()}, self.ids[GENES])

    def _given_strandedness(self, sample: Sample) -> str:
        return self._flag or self._study.entries[sample.number].strandedness

    def _decide_strandedness(self, sample: Sample, marked: Marked) -> Decision:
        """From the sample alone, so that it is the same in any batch."""

        def add(evidence: Ints, records: Records) -> None:
            evidence[:, 0] += [reads.sum() for reads in self._strands.evidence(AlignedReads(records)).values()]

        evidence = marked.batches.reduce("strandedness", np.zeros((2, 1), np.int64), add)
        (decision,) = decide([self._given_strandedness(sample)], "flag" if self._flag else "sheet", *evidence)
        if decision.doubt and not decision.contradiction:
            self._study.warn_about([sample.number], decision.doubt, self._job)
        return decision


def _without_duplicates(records: Records) -> Records:
    """Only a read's primary records have the flag, and its others go with them."""
    duplicates = records.templates[records.heads()["flag"] & DUPLICATE != 0]
    return records.take(~np.isin(records.templates, duplicates))
