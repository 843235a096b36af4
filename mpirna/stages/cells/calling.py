"""Telling cells from empty droplets. It starts from the raw matrices' files, so it can be redone without any reads."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from mpirna.engine.group import Group
from mpirna.engine.stage import Checkpoints, GroupStage
from mpirna.formats.arrays import Ints
from mpirna.formats.cells.barcode_reads import BarcodeReads
from mpirna.formats.cells.layers import BARCODES, FEATURES, MAIN, file_of, files_in
from mpirna.formats.files import refreshed
from mpirna.formats.state.markers import Settings
from mpirna.genomics.sums import Sums, total_in
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import CountSetup
from mpirna.report.citations import cited
from mpirna.results.checkpoints import Destination
from mpirna.results.tables import Facts, Tables
from mpirna.stages.cells.libraries import matrix_writers


class CallCells(GroupStage):
    """The stage that gives each droplet library its filtered matrices. Cells are told by their genes alone."""

    name = "calling cells"
    task = "call cells"
    progress_share = 2
    marker = "called cells"
    outputs = files_in("filtered")
    merged_outputs = ("counts.h5ad", "cells_mqc.json")
    _setup: CountSetup

    def __init__(self, setup: CountSetup) -> None:
        super().__init__(setup)
        self._star = setup.aligner
        self._has_more_droplets = setup.options.kit.has_more_droplets
        self._files = files_in("filtered", setup.options.cell_layers)

    def also_depends_on(self, sample: Sample) -> Settings:
        settings: Settings = {
            "--expect-cells": sample.expected_cells,
            "--force-cells": sample.forced_cells,
            "the range of empty droplets": self._has_more_droplets and not sample.forced_cells,
        }
        return {name: value for name, value in settings.items() if value}

    def writes(self, suffix: str, sample: Sample) -> bool:
        return suffix in self._files

    def run_group(self, group: Group, raw: Group) -> Group:
        world = self._job.world
        sums = Sums()
        writers = matrix_writers(self._job)
        for position, sample in enumerate(group.samples):
            if writers[position % len(writers)] == world.rank:
                destination = group.checkpoints[sample.number].destination
                sums.add(sample.number, self._job.traced(self.task, partial(self._filter, sample, destination))())

        def save(sample: Sample, figures: Mapping[str, Ints]) -> None:
            # The raw files must still be those that were written.
            counted_reads = raw.checkpoints[sample.number].require().facts["counted_reads"]
            facts: dict[str, Any] = {
                name: total_in(figures, name) for name in ("cells", "median_molecules", "median_genes")
            }
            is_known = counted_reads and "reads in cells" in figures
            facts["reads_in_cells_share"] = total_in(figures, "reads in cells") / counted_reads if is_known else None
            group.checkpoints[sample.number].save_alone(facts, staged=self._files)

        group.add_up(sums, save)
        return group

    def facts(self, checkpoints: Checkpoints, earlier: Mapping[int, Facts]) -> Mapping[int, Facts]:
        facts = super().facts(checkpoints, earlier)
        too_few = [
            number for number in facts if facts[number]["cells"] < (self._study.samples[number].forced_cells or 0)
        ]
        self._study.warn_about(too_few, "fewer barcodes have a molecule than cells were forced", self._job)
        return facts

    def write_merged(self, checkpoints: Checkpoints, tables: Tables) -> None:
        from mpirna.results.cell_tables import write_cell_tables

        write_cell_tables(self._setup, tables, *map(tables.out.staged, self.merged_outputs))
        tables.out.publish(*self.merged_outputs)

    def methods(self, facts: Mapping[int, Facts]) -> str:
        forced_cells = [self._study.samples[number].forced_cells for number in facts]
        sentences = []
        if not all(forced_cells):
            star = self._setup.named(self._star.program)
            sentence = f"Cells were called with {cited('EmptyDrops')}, as implemented in EmptyDrops_CR of {star}"
            if self._has_more_droplets:
                sentence += ", using the barcodes ranked 80,000 to 160,000 as the ambient profile and an FDR of 0.001"
            sentences.append(f"{sentence}.")
        if any(forced_cells):
            sentences.append("Where the number of cells was fixed, the barcodes with the most molecules were kept.")
        return " ".join(sentences)

    def _filter(self, sample: Sample, destination: Destination) -> dict[str, int]:
        """Stage the library's filtered files, and return its figures."""
        from mpirna.formats.cells import matrix

        in_background = self._job.world.wait_for
        gene_count = len(self._setup.cell_genes)

        def raw_counts(layer: str) -> Any:
            return matrix.read_counts(refreshed(destination.result(f"raw/{file_of(layer)}")))

        def write_filtered(cells: Ints) -> None:
            matrix.write_features(destination.staged(f"filtered/{FEATURES}"), self._setup.matrix_rows)
            barcodes = matrix.read_barcodes(refreshed(destination.result(f"raw/{BARCODES}")))[cells]
            matrix.write_barcodes(destination.staged(f"filtered/{BARCODES}"), [barcodes])
            for layer in self._setup.options.cell_layers:
                filtered = in_cells if layer == MAIN else raw_counts(layer)[cells]
                matrix.write_counts(destination.staged(f"filtered/{file_of(layer)}"), filtered)

        counts = in_background(partial(raw_counts, MAIN))
        cells = self._cells_among(sample, counts[:, :gene_count] if self._setup.features else counts)
        in_cells = counts[cells]
        del counts
        in_background(partial(write_filtered, cells))

        genes_in_cells = in_cells[:, :gene_count] if self._setup.features else in_cells
        return {
            "cells": len(cells),
            "median_molecules": _median(genes_in_cells.sum(axis=1)),
            "median_genes": _median(np.diff(genes_in_cells.indptr)),
            **_reads_in(cells, destination),
        }

    def _cells_among(self, sample: Sample, counts: Any) -> Ints:
        """Return the rows of a matrix of barcodes by genes that are cells."""
        from mpirna.tools.star_cells import called_cells, empty_drops_arguments

        if sample.forced_cells:
            molecules = counts.sum(axis=1)
            largest = np.argsort(-molecules, kind="stable")[: sample.forced_cells]
            return np.sort(largest[molecules[largest] > 0])
        arguments = empty_drops_arguments(sample.expected_cells, self._has_more_droplets)
        return called_cells(self._star, counts, arguments, self._job.world.node.cores)


def _reads_in(cells: Ints, destination: Destination) -> dict[str, int]:
    """Return the figure of the counted reads in these cells. Raw matrices from mpirna 0.1 lack what it takes."""
    stored = BarcodeReads.read(destination.state)
    return {"reads in cells": int(stored.reads[np.isin(stored.barcodes, cells)].sum())} if stored else {}


def _median(values: Ints) -> int:
    return int(np.sort(values)[len(values) // 2]) if len(values) else 0
