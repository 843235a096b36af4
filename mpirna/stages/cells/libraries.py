"""What the stages for droplet libraries share: their reads' barcodes and genes, and correcting barcodes."""

from collections.abc import Callable

import numpy as np

from mpirna.engine.group import Group
from mpirna.engine.stage import Sink
from mpirna.formats import barcodes
from mpirna.formats.arrays import Ints, Rows
from mpirna.genomics.aligned_batch import AlignedBatch
from mpirna.genomics.molecules.barcode_list import ExactReads
from mpirna.genomics.molecules.droplet_reads import DropletReads
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import CountSetup
from mpirna.runtime.batches import Batches, BatchWriter

CellsOf = Callable[[Rows], Ints]
"""It gives the corrected barcodes of a library's rows. They are above zero where a read has one."""


class DropletSink(Sink):
    """A row for each read waits on scratch until its library is aligned.

    Only then can its barcode be corrected, since that depends on how many reads each barcode has.
    """

    _setup: CountSetup

    def __init__(self, setup: CountSetup) -> None:
        super().__init__(setup)
        assert setup.options.layout
        self._layout = setup.options.layout
        self._barcode_list = setup.barcode_list
        genes = setup.study.genes
        rows_of_genes = {genes.ids[number]: row for row, number in enumerate(setup.cell_genes.tolist())}
        self._droplet_reads = DropletReads(len(self._layout.barcode), len(self._layout.umi), rows_of_genes)

    def start(self, group: Group) -> None:
        super().start(group)
        self._waiting_rows = self._writers_for(group, "rows")

    def _writers_for(self, group: Group, content: str) -> dict[int, BatchWriter]:
        folder = group.scratch / f"{type(self).__name__}-{content}"
        return {sample.number: BatchWriter(folder / str(sample.number), self._job) for sample in group.all_samples}

    def _put_rows(self, rows: Rows, batch: AlignedBatch) -> None:
        samples = batch.samples
        for number in np.unique(samples).tolist():
            of_sample = rows[samples == number]
            self._waiting_rows[number].put(of_sample.tobytes())
            self._sums.add(number, {"aligned reads": len(of_sample)})

    def _take_rows(self, sample: Sample) -> tuple[Batches[Rows], int]:
        """Return the library's rows on this node, and their number on all nodes. Collective."""
        batches = self._waiting_rows[sample.number].take_all(lambda data: np.frombuffer(data, self._droplet_reads.row))
        here = self._sums.of(sample.number).get("aligned reads", np.zeros(1, np.int64))
        return batches, int(self._job.world.combine(here, np.add)[0])

    def _corrector(self, sample: Sample, batches: Batches[Rows]) -> CellsOf:
        """Return the function that corrects this library's barcodes. Collective."""
        barcode_list = self._barcode_list
        if not barcode_list or sample.aligned:
            return lambda rows: np.where(barcodes.has_n(rows["barcode"]), 0, rows["barcode"])

        def add(exact: ExactReads, rows: Rows) -> None:
            positions = barcode_list.indices_of(rows["barcode"])
            np.add.at(exact, positions[positions >= 0], np.uint32(1))

        exact = batches.reduce("count barcodes", np.zeros(len(barcode_list.codes), np.uint32), add)
        return lambda rows: barcode_list.corrected(rows["barcode"], rows["qualities"], exact)

    def _bucket_count(self, items: int) -> int:
        return max(items // self._job.limits.duplicate_bucket_records, self._job.world.size)
