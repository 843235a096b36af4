"""Counting reads or pairs in genes and exons, in both commands."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mpirna.engine.group import Group
from mpirna.engine.stage import Checkpoints, Stream, SummingSink
from mpirna.formats.annotation.gtf import Feature
from mpirna.formats.arrays import Ints
from mpirna.formats.count_matrix import CountMatrix
from mpirna.formats.state.markers import Settings
from mpirna.genomics.aligned_batch import AlignedBatch
from mpirna.genomics.genes import Genes
from mpirna.genomics.preparation.duplicates import without_duplicates
from mpirna.genomics.strandedness import StrandEvidence
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import CallSetup, RunSetup
from mpirna.options.call import CallOptions
from mpirna.options.count import CountOptions
from mpirna.options.settings import argument_settings
from mpirna.report.methods import listed, strandedness_in_words
from mpirna.results import gene_tables
from mpirna.results.checkpoints import Checkpoint
from mpirna.results.tables import Facts, Tables, with_zeros
from mpirna.stages import strandedness
from mpirna.stages.counts.waiting import CallKind, DueFiles, WaitingBams
from mpirna.stages.products import PassingReads
from mpirna.stages.strandedness import BY_STRANDEDNESS, StrandedSink
from mpirna.tools.counter import AlignerCounter, Counter, CounterCall, Counts
from mpirna.tools.featurecounts import FeatureCounts

GENE = "gene"
EXON = "exon"
_NO_COUNTS = np.empty((2, 0), np.int64)


@dataclass(frozen=True)
class _Level:
    """Genes or exons, with the counter that counts in them."""

    name: str
    counter: Counter | AlignerCounter
    genes: Genes

    @cached_property
    def rows(self) -> Genes:
        return self.genes.exon_by_exon() if self.name == EXON else self.genes


class _Counting(StrandedSink, SummingSink):
    """A checkpoint has the sparse array `LEVEL STRANDEDNESS` for each level and each strandedness that was counted."""

    name = "counting"
    marker = strandedness.COUNTS_MARKER
    is_checked_in_full = True

    def __init__(self, setup: RunSetup[Any], levels: Sequence[_Level]) -> None:
        super().__init__(setup)
        self._levels = {level.name: level for level in levels}
        self._counter = setup.counter
        self.needs_whole_records = any(getattr(level.counter, "needs_bases", False) for level in levels)
        self._is_quick = setup.counter.is_quick
        self._prefix = f"{setup.counter.setup.name}_"
        self.main_columns = ("counted_reads", "genes_detected", *strandedness.COLUMNS, f"{self._prefix}*")
        if isinstance(self._counter, Counter) and self._counter.arguments:
            setup.job.world.once(self._try_arguments)

    def merged_names(self) -> Sequence[str]:
        names: list[str] = []
        if EXON in self._levels:
            names.append(gene_tables.EXON_TABLE)
        if GENE in self._levels:
            names.extend(gene_tables.GENE_TABLES)
            if isinstance(self._counter, FeatureCounts):
                names.append(gene_tables.SUMMARY)
        return names

    def start(self, group: Group) -> None:
        super().start(group)
        self._has_umis = any(sample.umis for sample in group.all_samples)
        is_paired = {sample.number: sample.is_paired for sample in group.all_samples}
        self._waiting: WaitingBams | None = None
        if isinstance(self._counter, Counter):
            self._gtfs = self._numbered_gtfs
            self._waiting = WaitingBams(
                group.scratch / f"uncounted-{self._job.world.rank}",
                self._genome,
                with_bases=self.needs_whole_records,
                compression=self._counter.compression,
                kind_of=lambda number: CallKind(is_paired[number], self._strands_to_run(number)),
            )

    def add(self, batch: AlignedBatch) -> None:
        self._note_evidence(batch)
        if self._waiting:
            self._waiting.add(without_duplicates(batch.records) if self._has_umis else batch.records)

    def between_chunks(self) -> None:
        if self._waiting and isinstance(self._counter, Counter):
            self._count(self._waiting.take_due(self._counter.batch_reads))

    def finish(self, group: Group, reads: Stream) -> None:
        if self._waiting:
            self._count(self._waiting.take_all())
        if isinstance(reads, PassingReads):
            for number, by_strandedness in reads.aligner_counts or []:
                for strand, counts in by_strandedness.items():
                    self._take(GENE, strand, [number], counts)
        super().finish(group, reads)

    def save(self, sample: Sample, sums: Mapping[str, Ints], checkpoint: Checkpoint) -> None:
        strands = self._complete_strands(sums)
        names = [f"{level} {strand}" for level in self._levels for strand in strands]
        arrays = {name: sums.get(name, _NO_COUNTS) for name in names}
        by_strandedness: dict[str, dict[str, int]] = {strand: {} for strand in strands}
        if GENE in self._levels:
            for strand, figures in by_strandedness.items():
                _, counts = arrays[f"{GENE} {strand}"]
                figures["counted_reads"] = int(counts.sum())
                figures["genes_detected"] = len(counts)
                figures |= strandedness.totals_as(strand, sums)
        checkpoint.save_alone({**StrandEvidence.among(sums).facts(), BY_STRANDEDNESS: by_strandedness}, arrays=arrays)

    def failures(self, checkpoints: Checkpoints) -> Mapping[int, str]:
        """Settle the strandedness, and return the samples whose reads contradict the sheet."""
        self._stored = super().facts(checkpoints, {})
        self._decisions = strandedness.decisions_for(self._stored, self._setup)
        decisions = self._decisions.items()
        return {number: decision.contradiction for number, decision in decisions if decision.contradiction}

    def facts(self, checkpoints: Checkpoints, earlier: Mapping[int, Facts]) -> Mapping[int, Facts]:
        decisions = {number: self._decisions[number] for number in checkpoints}
        strandedness.warn_of_doubts(decisions, self._setup)
        facts = {}
        for number, decision in decisions.items():
            figures = self._figures_as(decision.strandedness, number, self._stored[number])
            facts[number] = {
                **figures,
                **strandedness.facts_of(decision),
                **StrandEvidence.among(self._stored[number]).facts(),
            }
        if GENE in self._levels:
            self._warn_of_zeros(facts, earlier)
        return with_zeros(facts, self._prefix)

    def write_merged(self, checkpoints: Checkpoints, tables: Tables) -> None:
        names = [self._study.entries[number].name for number in checkpoints]
        if EXON in self._levels:
            ids = self._levels[EXON].rows.ids
            columns = (_dense(entries, len(ids)) for entries in self._chosen_counts(EXON, checkpoints))
            gene_tables.write_exon_table(names, ids, columns, tables.out)
        if GENE in self._levels:
            matrix = CountMatrix.of(names, self._study.genes.ids, list(self._chosen_counts(GENE, checkpoints)))
            gene_tables.write_gene_tables(matrix, tables)

    def methods(self, facts: Mapping[int, Facts]) -> str:
        with_umis = {bool(self._study.samples[number].umis) for number in facts if facts[number]["input_reads"]}
        are_paired = {self._study.samples[number].is_paired for number in facts}
        fragments = listed(["read pairs" if is_paired else "reads" for is_paired in sorted(are_paired)], "and")
        units = "Molecules" if with_umis == {True} else fragments.capitalize()
        if len(with_umis) > 1:
            units = f"Molecules, or {fragments} in the samples without UMIs,"
        strands = strandedness_in_words(found["strandedness"] for found in facts.values())
        is_inferred = any(found["strandedness_source"] in ("inferred", "consensus") for found in facts.values())
        how = f"treating the libraries as {strands}"
        if is_inferred:
            how += ", as inferred from the reads"
        counter = self._setup.named(self._counter.program)
        return f"{units} were counted per {listed(list(self._levels))} with {counter}, {how}."

    @cached_property
    def _numbered_gtfs(self) -> dict[str, Path]:
        """The annotation of each level as counters get it, on each node. Collective."""
        gtfs = {name: self._job.node_scratch / f"{name}s.gtf" for name in self._levels}

        def write() -> None:
            for name, level in self._levels.items():
                level.rows.write_numbered(gtfs[name], level.counter.needs_strands)

        self._job.world.node.once(write)
        return gtfs

    def _try_arguments(self) -> None:
        gtf = self._job.rank_scratch / "one-exon.gtf"
        gtf.write_text(Feature(self._genome.names[0], "exon", 0, 1, "+", 'gene_id "0";').text(), encoding="utf-8")
        for level in self._levels.values():
            if isinstance(level.counter, Counter):
                level.counter.try_arguments(gtf, self._genome)

    def _count(self, calls: Iterable[DueFiles]) -> None:
        for due in calls:
            numbers = list(due.reads_by_sample)
            is_paired, strands = due.kind
            for number, reads in due.reads_by_sample.items():
                self._note_run(number, reads, strands)
            for name, level in self._levels.items():
                assert isinstance(level.counter, Counter)
                gtf = due.folder / self._gtfs[name].name
                gtf.symlink_to(self._gtfs[name])
                call = CounterCall(due.folder, due.names, gtf.name, is_paired, strands[0])
                with self._job.trace.task("count", f"{len(numbers)} samples") as task:
                    task.size = sum(due.reads_by_sample.values())
                    for strand, counts in zip(strands, level.counter.count_as_each(call, strands), strict=True):
                        self._take(name, strand, numbers, counts)

    def _take(self, level: str, strand: str, numbers: Sequence[int], counts: Counts) -> None:
        """Add a counter's result, which has a column for each of these samples."""
        for column, number in enumerate(numbers):
            self._sums.add_sparse(number, f"{level} {strand}", counts.genes, counts.table[:, column])
            if level == GENE:
                totals = {f"{strand} {self._prefix}{name}": row[column] for name, row in counts.totals.items()}
                self._sums.add(number, totals)

    def _chosen_counts(self, level: str, checkpoints: Checkpoints) -> Iterator[Ints]:
        for number, checkpoint in checkpoints.items():
            yield checkpoint.arrays()[f"{level} {self._decisions[number].strandedness}"]

    def _warn_of_zeros(self, facts: Mapping[int, Facts], earlier: Mapping[int, Facts]) -> None:
        empty = [number for number in facts if not earlier[number]["input_reads"]]
        self._study.warn_about(empty, "no reads, and so a column of zeros", self._job)
        uncounted = [
            number for number in facts if earlier[number]["input_reads"] and not facts[number]["counted_reads"]
        ]
        self._study.warn_about(uncounted, "no read was counted in any gene", self._job)


class CountGenes(_Counting):
    """The stage of `count` that counts in genes, with any counter."""

    task = "count"
    merged_outputs = (*gene_tables.GENE_TABLES, gene_tables.SUMMARY)

    @staticmethod
    def depends_on(options: CountOptions) -> tuple[object, ...]:
        return options.counter, options.gtf

    def __init__(self, setup: RunSetup[CountOptions]) -> None:
        super().__init__(setup, [_Level(GENE, setup.counter, setup.study.genes)])
        self._settings = argument_settings(setup.options, setup.options.counter)
        self._settings |= setup.version_of(setup.counter.program) | setup.reference.cds_settings
        if isinstance(setup.counter, AlignerCounter) and setup.index_folder:
            setup.counter.match_genes(setup.index_folder, setup.study.genes.numbers_on(setup.genome))

    def also_depends_on(self, sample: Sample) -> Settings:
        return self._settings


class CountFragments(_Counting):
    """The stage of `call --gene-counts` and `--exon-counts`, which counts with featureCounts."""

    task = "gather fragments"
    progress_share = 3
    merged_outputs = (*gene_tables.GENE_TABLES, gene_tables.SUMMARY, gene_tables.EXON_TABLE)

    @staticmethod
    def depends_on(options: CallOptions) -> tuple[object, ...]:
        return options.gtf, options.gene_counts, options.exon_counts, options.featurecounts_args

    def __init__(self, setup: CallSetup) -> None:
        counter = setup.counter
        levels = [_Level(GENE, counter, setup.study.genes)] if setup.options.gene_counts else []
        if setup.options.exon_counts:
            # A fragment counts for every exon that it touches, as with featureCounts -f -O.
            overlapping = FeatureCounts(replace(counter.setup, arguments=[*counter.setup.arguments, "-O"]))
            levels.append(_Level(EXON, overlapping, setup.study.genes))
        super().__init__(setup, levels)

    def also_depends_on(self, sample: Sample) -> Settings:
        return self._setup.version_of(self._counter.program) | self._setup.reference.cds_settings


def _dense(entries: Ints, length: int) -> Ints:
    indices, counts = entries
    dense = np.zeros(length, np.int64)
    dense[indices] = counts
    return dense
