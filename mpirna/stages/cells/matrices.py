"""A library's raw and filtered matrices, and its figures."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from mpirna.errors import check_balance
from mpirna.formats.arrays import Ints, Rows
from mpirna.formats.cell_matrix import CellMatrix
from mpirna.genomics.molecules.barcode_list import BarcodeList
from mpirna.genomics.molecules.collapsing import CELLS, ENTRIES
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import Setup
from mpirna.options.count import CountOptions
from mpirna.results.checkpoints import Place
from mpirna.stages.products import CELL_OUTPUTS, Tally
from mpirna.tools.star_solo import called_cells

Parts = list[tuple[Rows, Rows]]
"""Each has some CELLS and their ENTRIES."""
_RANKS_FOR_A_WRITER = 4
"""It needs their memory for a large library."""
_PLOTTED_RANKS = np.unique(np.logspace(0, 8, 8 * 16 + 1).round().astype(np.int64))


class CellFigures(Tally):
    def __init__(self, samples: int) -> None:
        super().__init__("cells", samples, "valid_barcode_reads")

    def add_library(self, number: int, raw: CellMatrix, reads: Ints, called: Ints) -> None:
        molecules, genes = raw.counts.sum(axis=1), np.diff(raw.counts.indptr)
        figures = {"cells": len(called), "molecules": molecules.sum(), "reads": reads.sum()}
        figures |= {"reads_in_cells": reads[called].sum()}
        figures |= {"median_molecules": _median(molecules[called]), "median_genes": _median(genes[called])}
        ranked = np.sort(molecules[molecules > 0])[::-1]
        figures |= {f"rank {rank}": ranked[rank - 1] for rank in _PLOTTED_RANKS[len(ranked) >= _PLOTTED_RANKS]}
        self.totals.add(number, figures)

    def columns(self, kept: Mapping[str, Mapping[str, int]]) -> Mapping[str, object]:
        own, aligned = kept[self.key], sum(kept["mapping"].values())
        reads, ranks = own["reads"], {name: count for name, count in own.items() if name.startswith("rank ") and count}
        return {
            **{name: own[name] for name in ("cells", "molecules", "median_molecules", "median_genes")},
            "valid_barcode_share": own["valid_barcode_reads"] / aligned if aligned else None,
            "saturation": 1 - own["molecules"] / reads if reads else None,
            "reads_in_cells_share": own["reads_in_cells"] / reads if reads else None,
            "barcode_ranks": sorted([int(name.split()[1]), count] for name, count in ranks.items()),
        }


def _median(values: Ints) -> int:
    return int(np.sort(values)[len(values) // 2]) if len(values) else 0


class Matrices:
    def __init__(
        self,
        setup: Setup[CountOptions],
        barcode_bases: int,
        listed: BarcodeList | None,
        figures: CellFigures,
        place_of: Callable[[Sample], Place],
    ) -> None:
        self._star, self._job, self._bases, self._listed = setup.aligner, setup.job, barcode_bases, listed
        self._figures, self._place_of, genes = figures, place_of, setup.study.genes
        self.genes: Ints = np.sort(list(genes.numbers_on(setup.genome).values()))
        """The numbers of those that have a row."""
        self._features = [(genes.ids[number], genes.names[number]) for number in self.genes.tolist()]
        self.rows_of_genes = {gene: row for row, (gene, _) in enumerate(self._features)}
        self._writers = [rank for ranks in setup.job.world.nodes for rank in ranks[::_RANKS_FOR_A_WRITER]]
        self._unwritten = 0
        self._own: tuple[Sample, Parts] | None = None

    def add(self, sample: Sample, parts: Parts) -> None:
        """The ranks' parts go to one, and out of their lists. Libraries are written side by side. Collective."""
        world, writer = self._job.world, self._writers[self._unwritten]
        parts[:] = [part for own in world.gather(parts, writer) for part in own]
        self._own, self._unwritten = (sample, parts) if world.rank == writer else self._own, self._unwritten + 1
        if self._unwritten == len(self._writers):
            self.write()

    def write(self) -> None:
        """Stage the files of the libraries that were added. Collective."""
        if own := self._own:
            self._job.traced("call cells", lambda: self._write(own[0], *self._joined(own[1])))()
        self._own, self._unwritten = None, 0
        self._job.world.barrier()

    def _joined(self, parts: Parts) -> tuple[CellMatrix, Ints]:
        """With each barcode's reads."""
        cells = np.concatenate([np.empty(0, CELLS), *(own for own, _ in parts)])
        genes, molecules = (
            np.concatenate([np.empty(0, ENTRIES)[name], *(own[name] for _, own in parts)])
            for name in ("gene", "molecules")
        )
        parts.clear()
        check_balance("the matrix", {"entries were made": cells["entries"].sum(), "gathered": len(genes)})
        matrix = CellMatrix.of(cells["cell"], cells["entries"], genes, molecules, len(self.genes))
        return matrix, cells["reads"][np.argsort(cells["cell"])]

    def _write(self, sample: Sample, raw: CellMatrix, reads: Ints) -> None:
        world, files = self._job.world, list(map(self._place_of(sample).staged, CELL_OUTPUTS))
        columns = self._listed.codes if self._listed else raw.cells
        writing = world.monitor.in_background(partial(raw.write, files[:3], self._features, columns, self._bases))
        called = called_cells(self._star, raw, world.node.cores)
        world.wait_until(writing.done)
        writing.result()
        filtered = raw.take(called)
        filtered.write(files[3:], self._features, filtered.cells, self._bases)
        self._figures.add_library(sample.number, raw, reads, called)
