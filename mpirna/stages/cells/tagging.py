"""Giving reads the tags CB and UB, for BAM files and alleles. That takes a shuffle of whole records by cell."""

from functools import partial

import numpy as np

from mpirna.engine.group import Group
from mpirna.engine.stage import Sinks, Stream
from mpirna.formats import barcodes
from mpirna.formats.arrays import Ints, Rows
from mpirna.formats.records import Records
from mpirna.genomics.aligned_batch import READ_BITS, AlignedBatch
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.genomics.molecules import bucket_by_hash
from mpirna.genomics.molecules.collapsing import Molecules, reads_of
from mpirna.inputs.sample import Sample
from mpirna.options.count import CountOptions
from mpirna.runtime.batches import each_bucket, records_in, shuffle_records
from mpirna.stages.cells.libraries import CellsOf, DropletSink
from mpirna.stages.products import PassingReads
from mpirna.stages.streams import StreamSource

_ROWS_PER_RECORD = 4
"""A record takes about as much memory as so many rows."""


class TagReads(StreamSource, DropletSink):
    """The stage that hands droplet reads on with their corrected barcodes and UMIs, in the tags CB and UB."""

    task = "tag reads"
    progress_share = 5

    @staticmethod
    def depends_on(options: CountOptions) -> tuple[object, ...]:
        return options.gtf, options.whitelist

    def start(self, group: Group) -> None:
        super().start(group)
        self._waiting_records = self._writers_for(group, "records")

    def add(self, batch: AlignedBatch) -> None:
        self._put_rows(self._droplet_reads.with_raw_barcodes(batch.reads), batch)
        samples = batch.records.templates >> READ_BITS
        for number in np.unique(samples).tolist():
            self._waiting_records[number].put(batch.records.take(samples == number).to_bytes())

    def finish(self, group: Group, reads: Stream) -> PassingReads:
        return PassingReads(partial(self._feed_tagged, group))

    def _feed_tagged(self, group: Group, sinks: Sinks) -> None:
        for sample in group.samples:
            self._feed_library(sample, sinks)

    def _feed_library(self, sample: Sample, sinks: Sinks) -> None:
        rows, read_count = self._take_rows(sample)
        cells_of = self._corrector(sample, rows)
        bucket_count = self._bucket_count(_ROWS_PER_RECORD * read_count)

        def route(records: Records) -> tuple[Records, Ints]:
            _, cells, read_of_record = self._described(records, cells_of)
            keys = np.where(cells[read_of_record] > 0, cells[read_of_record], records.templates)
            return records, bucket_by_hash(keys, bucket_count)

        batches = self._waiting_records[sample.number].take_all(Records.from_bytes).each("shuffle cells", last_use=True)
        buckets = shuffle_records(self._job, "tags", batches, route, [1.0] * bucket_count)
        for bucket in each_bucket(self._job, self.task, buckets):
            records = records_in(buckets, bucket)
            if len(records):
                sinks.add(AlignedBatch.of(self._tagged(records.take(np.argsort(records.ordinals)), cells_of)))

    def _described(self, records: Records, cells_of: CellsOf) -> tuple[Rows, Ints, Ints]:
        """Return the reads' rows and cells, and the index of each record's read."""
        reads = AlignedReads(records)
        rows = self._droplet_reads.with_raw_barcodes(reads)
        return rows, cells_of(rows), np.repeat(np.arange(len(rows)), reads.sum(np.ones(len(records))))

    def _tagged(self, records: Records, cells_of: CellsOf) -> Records:
        """Return the records of whole cells with their tags."""
        rows, cells, read_of_record = self._described(records, cells_of)
        assigned_reads, is_assigned = reads_of(cells, rows)
        umis = rows["umi"].copy()
        umis[is_assigned] = Molecules(assigned_reads, corrects=True).umis_of_reads()
        cell_tags = barcodes.as_text(np.maximum(cells, 0), len(self._layout.barcode), b"CBZ", b"\0")
        tags = np.hstack([cell_tags, barcodes.as_text(umis, len(self._layout.umi), b"UBZ", b"\0")])
        lengths = np.where(umis > 0, tags.shape[1], cell_tags.shape[1]) * (cells > 0)
        return records.with_tags(tags[read_of_record], lengths[read_of_record])
