"""`count --sites`: the alleles of each cell, from alignments as they pass or from a BAM file that was kept."""

import gzip
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from mpirna.formats import barcodes, cellsnp
from mpirna.formats.arrays import Ints, Rows
from mpirna.formats.records import Records
from mpirna.formats.sites.snps import Snps
from mpirna.genomics.alleles import pileup
from mpirna.genomics.tallies import READ_BITS
from mpirna.inputs.genotypes import prepare_snps
from mpirna.inputs.setup import Setup
from mpirna.options.count import CountOptions
from mpirna.results.checkpoints import Checkpoint
from mpirna.results.output_folder import OutputFolder
from mpirna.runner.stage import Stage
from mpirna.stages.pileup import AlleleCounter, records_in
from mpirna.stages.products import Aligned


class CountSites(Stage):
    """A library's checkpoint holds its matrices, and a plate's cell's has its entries as the payload."""

    name = "counting alleles"

    @staticmethod
    def depends_on(options: CountOptions) -> tuple[object, ...]:
        return (options.sites,)

    def __init__(self, setup: Setup[CountOptions]) -> None:
        super().__init__(setup)
        vcf = setup.options.sites
        self.snps = Snps.open(prepare_snps(vcf, "--sites", [], setup.reference, setup.prepared)) if vcf else None

    def write_plate(self, checkpoints: Sequence[Checkpoint], out: OutputFolder) -> None:
        """For the first rank."""
        assert self.snps is not None
        parts = [np.frombuffer(own.require().payload, "<i4").reshape(4, -1) for own in checkpoints]
        entries = np.hstack([np.empty((4, 0), np.int64), *parts])
        entries[1] = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
        files = [out.staged(name) for name in cellsnp.FILES]
        cellsnp.write_cellsnp(files, entries, [own.place.name for own in checkpoints], self.snps, self._genome)
        out.publish(*cellsnp.FILES)


class SiteCounting:
    """Without --sites it does nothing."""

    def __init__(self, snps: Snps | None, checkpoints: Mapping[int, Checkpoint], setup: Setup[CountOptions]) -> None:
        self._snps, self._checkpoints, self._counter = snps, checkpoints, AlleleCounter(setup.job)
        self._study, self._genome, self._job = setup.study, setup.genome, setup.job
        self._by_cell = bool(setup.options.layout)

    def add(self, batch: Aligned) -> None:
        self._observe(batch.output, batch.output.templates >> READ_BITS)

    def read_back(self, number: int) -> None:
        """Count a finished sample from its BAM file. Collective."""
        for records in records_in(self._checkpoints[number].place.result("bam"), self._job):
            self._observe(records, number)
        self.save([number])

    def save(self, group: Sequence[int]) -> None:
        """Once these samples' genes are saved. Collective."""
        if self._snps is not None:
            counts = self._counter.counts([*group, *self._study.failed])
            self._job.world.once(self._job.traced("write alleles", lambda: self._save(group, counts)))

    def _observe(self, records: Records, samples: Ints | int) -> None:
        if self._snps is not None:
            self._counter.add(pileup.observed(records, samples, self._snps, self._genome, self._by_cell))

    def _save(self, group: Sequence[int], counts: Rows) -> None:
        counts = counts.compress(counts["kind"] <= pileup.OTHER)
        edges = np.searchsorted(counts["sample"], np.arange(len(self._study.entries) + 1))
        numbers = [number for number in group if number in self._study.samples]
        uncovered = [number for number in numbers if edges[number] == edges[number + 1]]
        self._study.warn_about(uncovered, "no read covers a SNP of --sites", self._job)
        for number in numbers:
            own, checkpoint = counts[edges[number] : edges[number + 1]], self._checkpoints[number]
            entries = np.array([own[name] for name in ("site", "cell", "count", "kind")])
            if self._by_cell:
                self._write_library(entries, checkpoint.place.result("filtered/barcodes.tsv.gz"), checkpoint)
            else:
                checkpoint.save_alone(payload=entries.astype("<i4").tobytes())

    def _write_library(self, entries: Ints, called: Path, checkpoint: Checkpoint) -> None:
        assert self._snps is not None
        lines = gzip.decompress(called.read_bytes())
        cells = barcodes.of_lines(lines)
        entries = entries[:, np.isin(entries[1], cells)]
        entries[1] = np.searchsorted(cells, entries[1])
        files = list(map(checkpoint.place.staged, cellsnp.FILES))
        cellsnp.write_cellsnp(files, entries, lines.decode().split(), self._snps, self._genome)
        checkpoint.save_alone(staged=cellsnp.FILES)
