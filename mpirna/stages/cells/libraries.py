"""What the stages for droplet libraries share: their reads wait on scratch until their barcodes can be corrected."""

import operator
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mpirna.engine.group import Group
from mpirna.engine.stage import Sink
from mpirna.formats.arrays import Ints, Rows
from mpirna.genomics.aligned_batch import AlignedBatch
from mpirna.genomics.droplets.cell_barcodes import CellBarcodes, ExactReads
from mpirna.genomics.droplets.cell_reads import CellReads
from mpirna.genomics.droplets.droplet_reads import DropletBatch, DropletReads
from mpirna.genomics.molecules import bucket_by_hash
from mpirna.genomics.sums import total_in
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import CountSetup
from mpirna.runtime.batches import Batches, BatchWriter, split_on_scratch
from mpirna.runtime.job import Job
from mpirna.runtime.memory import RANKS_PER_MATRIX

CellsOf = Callable[[Rows], Ints]
"""It gives the corrected barcodes of a library's rows. They are above zero where a read has one."""


class WaitingReads(NamedTuple):
    """A library's reads on this node's scratch."""

    batches: Batches[DropletBatch]
    total: int
    """Their number on all nodes."""

    def exact_reads(self, cell_barcodes: CellBarcodes) -> ExactReads:
        """Count the reads of each listed barcode. Collective."""

        def add(exact: ExactReads, batch: DropletBatch) -> None:
            indices = cell_barcodes.indices_of(batch.rows["barcode"])
            np.add.at(exact, indices[indices >= 0], np.uint32(1))

        exact = np.zeros(len(cell_barcodes), np.uint32)
        return self.batches.reduce("count barcodes", exact, add) if len(exact) else exact


def corrector(cell_barcodes: CellBarcodes, exact: ExactReads) -> CellsOf:
    return lambda rows: cell_barcodes.corrected(rows["barcode"], rows["qualities"], exact)


class DropletSink(Sink):
    """A row for each read waits on scratch until its library is aligned.

    Only then can its barcode be corrected, since that depends on how many reads each barcode has.
    """

    _setup: CountSetup

    def __init__(self, setup: CountSetup) -> None:
        super().__init__(setup)
        self._layout = setup.options.layout
        self._cell_barcodes = setup.cell_barcodes
        genes = setup.study.genes
        self._rows_of_genes = {genes.ids[number]: row for row, number in enumerate(setup.cell_genes.tolist())}
        self._droplet_reads = DropletReads(
            self._cell_barcodes, len(self._layout.barcode), len(self._layout.umi), self._rows_of_genes
        )

    def start(self, group: Group) -> None:
        super().start(group)
        self._waiting_rows = self._writers_for(group, "rows")

    def _writers_for(self, group: Group, content: str) -> dict[int, BatchWriter]:
        folder = group.scratch / f"{type(self).__name__}-{content}"
        return {sample.number: BatchWriter(folder / str(sample.number), self._job) for sample in group.all_samples}

    def _put_rows(self, rows: DropletBatch, batch: AlignedBatch) -> None:
        samples = batch.samples
        for number in np.unique(samples).tolist():
            of_sample = rows.take(samples == number)
            self._waiting_rows[number].put(pickle.dumps(of_sample))
            self._sums.add(number, {"aligned reads": len(of_sample.rows)})

    def _take_rows(self, sample: Sample) -> WaitingReads:
        """Collective."""
        batches = self._waiting_rows[sample.number].take_all(pickle.loads)
        here = total_in(self._sums.of(sample.number), "aligned reads")
        return WaitingReads(batches, self._job.world.combine(here, operator.add))


def bucket_count_for(rows: int, job: Job) -> int:
    return max(rows // job.limits.duplicate_bucket_records, job.world.size)


def part_count_for(rows: int, job: Job) -> int:
    """Return into how many parts a bucket must be split. Only one with a very large barcode needs more than one."""
    return 1 + rows // (3 * job.limits.duplicate_bucket_records)


def regrouped(
    batches: Iterable[CellReads], keys_of: Callable[[CellReads], Ints], part_count: int, job: Job
) -> Iterator[CellReads]:
    """Yield the rows in so many parts, each of which has all rows of its keys."""
    if part_count == 1:
        yield CellReads.join(batches)
        return
    items = (reads.as_items(bucket_by_hash(keys_of(reads), part_count)) for reads in batches)
    with split_on_scratch(job, items, part_count) as parts:
        for part in parts.numbers:
            yield CellReads.join(CellReads.parse(*batch) for batch in parts.read(part))


def matrix_writers(job: Job) -> list[int]:
    """Return the ranks that may hold a library's whole matrix."""
    return [rank for ranks in job.world.nodes for rank in ranks[::RANKS_PER_MATRIX]]
