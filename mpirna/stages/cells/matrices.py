"""Writing libraries' raw and filtered matrices."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mpirna.errors import check_balance
from mpirna.formats.arrays import Ints
from mpirna.formats.cell_matrix import CellMatrix
from mpirna.genomics.molecules.collapsing import CELLS, ENTRIES, MatrixParts
from mpirna.genomics.sums import Sums
from mpirna.inputs.setup import CountSetup
from mpirna.tools.star_cells import called_cells

_RANKS_FOR_A_WRITER = 4
"""A writer needs the memory of so many ranks for a large library."""
_PLOTTED_RANKS = np.unique(np.logspace(0, 8, 8 * 16 + 1).round().astype(np.int64))


class _Library(NamedTuple):
    number: int
    parts: MatrixParts
    files: Sequence[Path]
    """The three of the raw matrix, and then those of the filtered one."""


class Matrices:
    """Each library goes to one rank, so that several are written side by side. That rank adds its figures to `sums`."""

    def __init__(self, setup: CountSetup, barcode_bases: int, sums: Sums) -> None:
        self._star = setup.aligner
        self._job = setup.job
        self._barcode_bases = barcode_bases
        self._barcode_list = setup.barcode_list
        self._sums = sums
        genes = setup.study.genes
        self._features = [(genes.ids[number], genes.names[number]) for number in setup.cell_genes.tolist()]
        self._writers = [rank for ranks in setup.job.world.nodes for rank in ranks[::_RANKS_FOR_A_WRITER]]
        self._busy_writers = 0
        self._library: _Library | None = None

    def add(self, number: int, parts: MatrixParts, files: Sequence[Path]) -> None:
        """Send this library's parts to a writer, and empty `parts` on the other ranks to free memory. Collective."""
        world = self._job.world
        writer = self._writers[self._busy_writers]
        parts[:] = [part for of_rank in world.gather(parts, writer) for part in of_rank]
        if world.rank == writer:
            self._library = _Library(number, parts, files)
        self._busy_writers += 1
        if self._busy_writers == len(self._writers):
            self.write()

    def write(self) -> None:
        """Write the files of the libraries that were added. Collective."""
        if self._library:
            self._job.traced("call cells", partial(self._write, self._library))()
        self._library = None
        self._busy_writers = 0
        self._job.world.barrier()

    def _write(self, library: _Library) -> None:
        world = self._job.world
        raw, reads = self._joined(library.parts)
        columns = self._barcode_list.codes if self._barcode_list else raw.cells
        write_raw = partial(raw.write, library.files[:3], self._features, columns, self._barcode_bases)
        writing = world.monitor.in_background(write_raw)
        called = called_cells(self._star, raw, world.node.cores)
        world.wait_until(writing.done)
        writing.result()
        filtered = raw.take(called)
        filtered.write(library.files[3:], self._features, filtered.cells, self._barcode_bases)
        self._add_figures(library.number, raw, reads, called)

    def _joined(self, parts: MatrixParts) -> tuple[CellMatrix, Ints]:
        """Return the matrix and each barcode's reads. It empties `parts`."""
        cells = np.concatenate([np.empty(0, CELLS), *(part_cells for part_cells, _ in parts)])
        genes, molecules = (
            np.concatenate([np.empty(0, ENTRIES)[name], *(entries[name] for _, entries in parts)])
            for name in ("gene", "molecules")
        )
        parts.clear()
        check_balance("the matrix", {"entries were made": cells["entries"].sum(), "gathered": len(genes)})
        matrix = CellMatrix.of(cells["cell"], cells["entries"], genes, molecules, len(self._features))
        return matrix, cells["reads"][np.argsort(cells["cell"])]

    def _add_figures(self, number: int, raw: CellMatrix, reads: Ints, called: Ints) -> None:
        molecules = raw.counts.sum(axis=1)
        genes = np.diff(raw.counts.indptr)
        ranked = np.sort(molecules[molecules > 0])[::-1]
        ranks = _PLOTTED_RANKS[len(ranked) >= _PLOTTED_RANKS]
        figures = {
            "cells": len(called),
            "molecules": molecules.sum(),
            "reads in cells": reads[called].sum(),
            "median_molecules": _median(molecules[called]),
            "median_genes": _median(genes[called]),
            "plotted ranks": ranks,
            "molecules at those ranks": ranked[ranks - 1],
        }
        self._sums.add(number, figures)


def _median(values: Ints) -> int:
    return int(np.sort(values)[len(values) // 2]) if len(values) else 0
