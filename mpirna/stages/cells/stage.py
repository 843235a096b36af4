"""The stage: its checks, its settings, and the list of barcodes that each node holds once."""

import re
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from mpirna.errors import MpirnaError, UsageError
from mpirna.formats.barcodes import read_barcode_list
from mpirna.formats.star_index import StarIndex
from mpirna.formats.state.markers import Settings
from mpirna.genomics.molecules.barcode_list import BarcodeList
from mpirna.inputs.barcode_reads import check_barcode_reads
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import Setup
from mpirna.inputs.tagged_reads import check_cell_tags
from mpirna.options.count import CountOptions
from mpirna.results.checkpoints import Place
from mpirna.runner.stage import Stage
from mpirna.stages.cells.counting import CellCounting
from mpirna.stages.products import SAMPLE_OUTPUTS, Keep, SampleCounter
from mpirna.tools.star import Star
from mpirna.tools.star_solo import shortest_cdna


class CountCells(Stage):
    """Its checkpoint holds a library's matrices and tallies, and its BAM file if that is kept."""

    name, outputs = "counting cells", SAMPLE_OUTPUTS
    strands: Sequence[str] = ()
    """STAR names a read's gene for one strandedness only."""

    @staticmethod
    def depends_on(options: CountOptions) -> tuple[object, ...]:
        return (
            options.gtf,
            options.mito_contigs,
            options.chemistry,
            options.barcode_layout,
            options.whitelist,
            options.introns,
            options.strandedness,
        )

    def __init__(self, setup: Setup[CountOptions]) -> None:
        super().__init__(setup)
        options = setup.options
        star = cast(Star, setup.aligner)
        if setup.has_fastq:
            star.require_droplets()
        assert options.layout
        self._setup, self._layout = setup, options.layout
        if setup.has_fastq and (options.chemistry or "").startswith("10x") and not options.whitelist:
            raise UsageError(f"--chemistry {options.chemistry} needs --whitelist. Give the kit's list of barcodes.")
        self._listed = self._shared_list()
        setup.study.examine(lambda number: self._check(setup.study.samples[number]), setup.job)
        genes = setup.study.genes.numbers_on(setup.genome)
        if setup.has_fastq and (cut := next(filter(re.compile(r"[ ;=]").search, genes), None)):
            raise MpirnaError(f"{options.gtf}: STAR cuts a gene ID such as {cut!r} at a space, ; or =. Rename them.")
        if setup.index_folder:
            StarIndex(setup.index_folder).same_genes(genes, "Build the index with this GTF file.")

    def also_depends_on(self, sample: Sample) -> Settings:
        return self._setup.version_of("STAR") | self._setup.reference.cds_settings

    def start(self, keep: Keep, place_of: Callable[[Sample], Place]) -> SampleCounter:
        return CellCounting(self._setup, self._layout, self._listed, keep, place_of)

    def _shared_list(self) -> BarcodeList | None:
        if not (given := self._setup.options.whitelist):
            return None
        files = [self._job.node_scratch / f"{name}.npy" for name in ("barcodes", "sieve")]

        def save() -> None:
            listed = BarcodeList.of(read_barcode_list(given, len(self._layout.barcode)))
            np.save(files[0], listed.codes)
            np.save(files[1], listed.sieve)

        self._job.world.node.once(self._job.traced("check", save))
        return BarcodeList(*(np.asarray(np.load(file, mmap_mode="r")) for file in files))

    def _check(self, sample: Sample) -> None:
        options = self._setup.options
        chemistry = None if options.barcode_layout else options.chemistry
        for lane in (lane for lane in sample.lanes if not lane.is_empty):
            # A script may be what gives the reads their layout.
            if not (options.preprocess and lane.is_paired):
                check_barcode_reads(lane, self._layout, self._listed, chemistry, shortest_cdna(options.star_args))
        for file in (lane.file for lane in sample.aligned):
            check_cell_tags(file)
            if options.introns:
                raise MpirnaError(f"{file.path}: its reads have their genes already. Leave out --introns.")
