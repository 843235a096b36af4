"""Reads wait on scratch until their library is aligned. Barcodes are then corrected, and a shuffle by cell follows."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mpirna.errors import MpirnaError, check_balance
from mpirna.formats import barcodes
from mpirna.formats.arrays import Ints, Rows
from mpirna.formats.records import Records
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.genomics.molecules import spread
from mpirna.genomics.molecules.barcode_list import AMBIGUOUS, BarcodeList, ExactReads
from mpirna.genomics.molecules.collapsing import READS, Molecules, reads_of
from mpirna.genomics.molecules.droplet_reads import NO_GENE, DropletReads
from mpirna.genomics.tallies import READ_BITS, SparseCounts
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import Setup
from mpirna.inputs.tagged_reads import FIX_FOR_CELL_TAGS
from mpirna.options.chemistry import Layout
from mpirna.options.count import CountOptions
from mpirna.results.checkpoints import Place
from mpirna.runtime.batches import Batches, BatchWriter, each_bucket, records_in, shuffle_records, shuffle_rows
from mpirna.stages.cells.matrices import CellFigures, Matrices, Parts
from mpirna.stages.products import Aligned, Keep, Tally
from mpirna.tools.star_solo import tagging_arguments

CellsOf = Callable[[Rows], Ints]
"""From a library's rows to their corrected barcodes, which are above zero where there is one."""


@dataclass
class _Waiting:
    """This rank's share of one library."""

    rows: BatchWriter
    records: BatchWriter
    reads: int = 0


class CellCounting:
    def __init__(
        self,
        setup: Setup[CountOptions],
        layout: Layout,
        listed: BarcodeList | None,
        keep: Keep,
        place_of: Callable[[Sample], Place],
    ) -> None:
        options, self._study, self._job = setup.options, setup.study, setup.job
        self._layout, self._listed, self._keep = layout, listed, keep
        self._tags_reads = options.keep_bam or options.sites
        strand = options.implied_strandedness or str(options.strandedness)
        self.aligner_arguments: Sequence[str] = tagging_arguments(
            layout.barcode, layout.umi, strand, options.introns, options.star_args
        )
        self._figures = CellFigures(len(setup.study.entries))
        self.tallies: list[Tally] = [self._figures]
        self._matrices = Matrices(setup, len(layout.barcode), listed, self._figures, place_of)
        self._reads = DropletReads(len(layout.barcode), len(layout.umi), self._matrices.rows_of_genes)
        folders = {number: self._job.scratch_of(number) for number in self._study.samples}
        self._waiting = {
            number: _Waiting(BatchWriter(folder / "rows", self._job), BatchWriter(folder / "records", self._job))
            for number, folder in folders.items()
        }

    def call_for(self, sample: int) -> None:
        return None

    def after_call(self, sample: int | None, folder: Path) -> None:
        """STAR counts nothing."""

    def between_chunks(self) -> None:
        """Nothing can be counted before a library's last read."""

    def decide(self, strandedness: Mapping[int, str]) -> None:
        """STAR was given the chemistry's."""

    def add(self, batch: Aligned) -> None:
        samples = batch.samples
        if (sample := self._study.samples.get(int(samples[0]))) and sample.aligned:
            with self._study.noting_faults(sample.number):
                self._put(self._imported(batch), samples)
            return self._keep(batch)
        self._put(self._reads.as_sequenced(batch.reads), samples)
        owners = batch.output.templates >> READ_BITS
        for number in np.unique(owners).tolist() if self._tags_reads else ():
            self._waiting[number].records.put(batch.output.take(owners == number).to_bytes())

    def finish(self, group: Sequence[int]) -> SparseCounts:
        """The counts are each gene's reads in all barcodes together."""
        counts, study = SparseCounts(), self._study
        study.agree_on_faults(self._job)
        for sample in (study.samples[number] for number in group if number in study.samples):
            waiting = self._waiting[sample.number]
            batches = waiting.rows.take_all(lambda data: np.frombuffer(data, self._reads.row))
            reads, cells_of = self._job.world.combine(waiting.reads, operator.add), self._corrector(sample, batches)
            of_genes, parts = self._count(sample, batches, reads, cells_of)
            if sample.aligned and reads and not self._job.world.combine(sum(len(own) for _, own in parts), max):
                study.fail(
                    sample.number, f"{sample.first_file}: no read has a cell, a UMI and a gene. {FIX_FOR_CELL_TAGS}"
                )
                continue
            counts.add(sample.number, self._matrices.genes, of_genes)
            self._matrices.add(sample, parts)
            if self._tags_reads and sample.lanes:
                self._tag(waiting.records.take_all(Records.from_bytes), reads, cells_of)
        self._matrices.write()
        return counts

    def _put(self, rows: Rows, samples: Ints) -> None:
        for number in np.unique(samples).tolist():
            self._waiting[number].rows.put((own := rows[samples == number]).tobytes())
            self._waiting[number].reads += len(own)

    def _imported(self, batch: Aligned) -> Rows:
        rows = self._reads.as_corrected(batch.reads)
        if self._listed and (self._listed.places_of(rows["barcode"][rows["barcode"] > 0]) < 0).any():
            raise MpirnaError("it has barcodes that --whitelist lacks. Give the right list, or none.")
        return rows

    def _corrector(self, sample: Sample, batches: Batches[Rows]) -> CellsOf:
        if not (listed := self._listed) or sample.aligned:
            return lambda rows: np.where(barcodes.has_n(rows["barcode"]), 0, rows["barcode"])

        def add(exact: ExactReads, rows: Rows) -> None:
            places = listed.places_of(rows["barcode"])
            np.add.at(exact, places[places >= 0], np.uint32(1))

        exact = batches.reduce("count barcodes", np.zeros(len(listed.codes), np.uint32), add)
        return lambda rows: listed.corrected(rows["barcode"], rows["qualities"], exact)

    def _count(self, sample: Sample, batches: Batches[Rows], reads: int, cells_of: CellsOf) -> tuple[Ints, Parts]:
        """Each gene's reads, and this rank's parts of the matrix."""
        job, count, account = self._job, self._bucket_count(reads), np.zeros(2, np.int64)

        def assigned() -> Iterator[tuple[Ints, Rows]]:
            for rows in batches.each("correct barcodes", last_use=True):
                own, _ = reads_of(cells := cells_of(rows), rows)
                # STARsolo does not weigh the candidates of a read that has no gene.
                is_valid = (cells > 0) | ((cells == AMBIGUOUS) & (rows["gene"] == NO_GENE))
                self._figures.totals.add(sample.number, {"valid_barcode_reads": is_valid.sum()})
                account[:] += len(rows), len(own)
                yield spread(own["cell"], count), own

        buckets, parts = shuffle_rows(job, "cells", assigned(), count), []
        of_genes = np.zeros(len(self._matrices.genes), np.int64)
        for bucket in each_bucket(job, "collapse UMIs", buckets):
            molecules = Molecules(np.frombuffer(buckets.rows(bucket), READS), corrects=bool(sample.lanes))
            np.add.at(of_genes, molecules.genes, molecules.reads)
            job.trace.count(int(molecules.reads.sum()))
            parts.append(molecules.matrix())
        (seen, sent), of_genes = job.world.combine(account, np.add).tolist(), job.world.combine(of_genes, np.add)
        check_balance(f"{sample.name}'s barcodes", {"reads were aligned": reads, "corrected": seen})
        check_balance(f"{sample.name}'s cells", {"reads had a cell and a gene": sent, "were counted": of_genes.sum()})
        return of_genes, parts

    def _tag(self, batches: Batches[Records], reads: int, cells_of: CellsOf) -> None:
        """A second shuffle by cell, of whole records, which then get their CB and UB."""
        count, barcode_bases, umi_bases = (
            self._bucket_count(4 * reads),
            len(self._layout.barcode),
            len(self._layout.umi),
        )

        def described(records: Records) -> tuple[Rows, Ints, Ints]:
            """The reads' rows and cells, and each record's read."""
            aligned = AlignedReads(records)
            rows = self._reads.as_sequenced(aligned)
            return rows, cells_of(rows), np.repeat(np.arange(len(rows)), aligned.sum(np.ones(len(records))))

        def route(records: Records) -> tuple[Records, Ints]:
            _, cells, read = described(records)
            return records, spread(np.where(cells[read] > 0, cells[read], records.templates), count)

        buckets = shuffle_records(self._job, "tags", batches.each("shuffle cells", last_use=True), route, [1.0] * count)
        for bucket in each_bucket(self._job, "tag reads", buckets):
            if len(records := records_in(buckets, bucket)):
                rows, cells, read = described(records := records.take(np.argsort(records.ordinals)))
                (own, is_assigned), umis = reads_of(cells, rows), rows["umi"].copy()
                umis[is_assigned] = Molecules(own, corrects=True).umis_of_reads()
                cell_tags = barcodes.as_text(np.maximum(cells, 0), barcode_bases, b"CBZ", b"\0")
                tags = np.hstack([cell_tags, barcodes.as_text(umis, umi_bases, b"UBZ", b"\0")])
                lengths = np.where(umis > 0, tags.shape[1], cell_tags.shape[1]) * (cells > 0)
                tagged = records.with_tags(tags[read], lengths[read])
                self._keep(Aligned(AlignedReads(tagged), tagged))

    def _bucket_count(self, reads: int) -> int:
        return max(reads // self._job.limits.duplicate_bucket_records, self._job.world.size)
