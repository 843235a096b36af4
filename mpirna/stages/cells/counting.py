"""Counting the molecules of each barcode and gene, into a droplet library's raw matrices."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from mpirna.engine.group import Group
from mpirna.engine.stage import Checkpoints, Stream
from mpirna.errors import MpirnaError
from mpirna.formats.arrays import Ints, Rows
from mpirna.formats.cells import barcode_reads
from mpirna.formats.cells.layers import MAIN, files_in
from mpirna.formats.star.index import StarIndex
from mpirna.formats.star.transcripts import IndexTranscripts
from mpirna.formats.state.markers import Settings
from mpirna.genomics.aligned_batch import AlignedBatch
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.genomics.droplets.cell_barcodes import AnyBarcodes, ExactReads
from mpirna.genomics.droplets.cell_reads import NO_GENE, no_members
from mpirna.genomics.droplets.droplet_reads import DropletBatch, are_intronic
from mpirna.genomics.droplets.velocity import Velocity
from mpirna.genomics.sums import total_in
from mpirna.inputs.droplets.barcode_reads import check_barcode_reads
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import CountSetup
from mpirna.inputs.tagged_reads import FIX_FOR_CELL_TAGS, check_cell_tags
from mpirna.options.count import CountOptions
from mpirna.report.citations import cited
from mpirna.report.methods import file_names
from mpirna.results.tables import Facts
from mpirna.stages import strandedness
from mpirna.stages.cells import molecules
from mpirna.stages.cells.features import BadFeatureReadsError, FeatureCounter
from mpirna.stages.cells.libraries import DropletSink, corrector
from mpirna.stages.cells.molecules import MatrixParts, MoleculeCounter
from mpirna.tools.star_solo import shortest_cdna

MIN_VALID_BARCODE_SHARE = 0.5
MIN_COUNTED_FEATURE_SHARE = 0.1


class CountCells(DropletSink):
    """The stage that gives each droplet library its raw matrices."""

    name = "counting cells"
    task = molecules.TASK
    progress_share = 5
    marker = "cells"
    needs_whole_records = False
    outputs = files_in("raw")
    # The columns of CallCells are named here too, since they stand among these.
    main_columns = (
        "counted_reads",
        "genes_detected",
        *strandedness.COLUMNS,
        "cells",
        "molecules",
        "valid_barcode_share",
        "saturation",
        "reads_in_cells_share",
        "median_*",
    )
    qc_columns = ("intronic_molecule_share", "feature_reads", "counted_feature_share", "feature_molecules")

    @staticmethod
    def depends_on(options: CountOptions) -> tuple[object, ...]:
        barcodes = options.chemistry, options.barcode_layout, options.whitelist
        return options.gtf, *barcodes, options.strandedness, options.velocity, options.multimappers, options.features

    def __init__(self, setup: CountSetup) -> None:
        super().__init__(setup)
        self._star = setup.aligner
        self._gene_map = setup.gene_map
        self._files = files_in("raw", setup.options.cell_layers)
        self._features = FeatureCounter(setup, self._droplet_reads)
        setup.study.examine(lambda number: self._check(setup.study.samples[number]), setup.job)
        awkward_gene = next(filter(re.compile(r"[ ;=]").search, self._rows_of_genes), None)
        if setup.has_fastq and awkward_gene:
            raise MpirnaError(
                f"{setup.options.gtf}: STAR cuts a gene ID such as {awkward_gene!r} at a space, ; or =. Rename them."
            )
        if setup.index_folder:
            StarIndex(setup.index_folder).checked_gene_ids(self._rows_of_genes, "Build the index with this GTF file.")

    def also_depends_on(self, sample: Sample) -> Settings:
        settings = self._setup.version_of("STAR") | self._setup.reference.cds_settings | self._features.settings
        return settings | {"--introns": bool(sample.lanes) and not self._setup.options.no_introns}

    def writes(self, suffix: str, sample: Sample) -> bool:
        return suffix in self._files

    def add(self, batch: AlignedBatch) -> None:
        # A batch from a BAM or CRAM file holds one sample. It is skipped if that sample has failed.
        first_sample = int(batch.samples[0])
        if not self._study.entries[first_sample].is_aligned:
            self._put_rows(self._described(self._droplet_reads.with_raw_barcodes(batch.reads), batch.reads), batch)
        elif first_sample in self._study.samples:
            with self._study.noting_faults(first_sample):
                self._put_rows(self._described(self._imported_rows(batch), batch.reads), batch)

    def finish(self, group: Group, reads: Stream) -> Group:
        from mpirna.stages.cells.matrices import RawMatrices

        self._study.agree_on_faults(self._job)
        matrices = RawMatrices(self._setup, self._sums)
        for sample in group.samples:
            parts = self._count(sample, group)
            if sample.number in self._study.samples:
                matrices.add(sample.number, parts, group.checkpoints[sample.number].destination)
        matrices.write()

        def save(sample: Sample, sums: Mapping[str, Ints]) -> None:
            checkpoint = group.checkpoints[sample.number]
            reads = barcode_reads.BarcodeReads(sums["barcodes with reads"], sums["their reads"])
            kept = {checkpoint.destination.state / barcode_reads.FILE_NAME: reads.to_bytes()}
            checkpoint.save_alone(_facts_in(sums), staged=self._files, kept=kept)

        group.add_up(self._sums, save)
        return group

    def facts(self, checkpoints: Checkpoints, earlier: Mapping[int, Facts]) -> Mapping[int, Facts]:
        """Return each library's figures, and its strandedness as inferred from the reads that library QC counted."""
        facts = {number: {**earlier[number], **found} for number, found in super().facts(checkpoints, earlier).items()}
        decisions = strandedness.decisions_for(facts, self._setup)
        strandedness.warn_of_doubts(decisions, self._setup)
        with_reads = [number for number in facts if facts[number]["input_reads"]]
        with_features = [number for number in facts if "feature_reads" in facts[number]]
        warnings = {
            "no reads, and so no cells": [number for number in facts if not facts[number]["input_reads"]],
            "no read was counted in any gene": [number for number in with_reads if not facts[number]["counted_reads"]],
            "under half of the reads have a valid barcode and UMI": [
                number for number in with_reads if (facts[number]["valid_barcode_share"] or 0) < MIN_VALID_BARCODE_SHARE
            ],
            "a library of features has no reads": [
                number for number in with_features if facts[number]["has empty features"]
            ],
            "under a tenth of the reads of features were counted. Check the patterns and sequences of --features": [
                number for number in with_features if facts[number]["lowest feature share"] < MIN_COUNTED_FEATURE_SHARE
            ],
        }
        for warning, numbers in warnings.items():
            self._study.warn_about(numbers, warning, self._job)
        return {number: facts[number] | strandedness.facts_of(decisions[number]) for number in facts}

    def recorded(self, facts: Facts) -> Mapping[str, object]:
        return {"barcode_ranks": facts["barcode_ranks"]}

    def methods(self, facts: Mapping[int, Facts]) -> str:
        options = self._setup.options
        sentences = []
        if any(self._study.samples[number].lanes for number in facts):
            kit = options.barcode_layout or options.chemistry
            regions = "the exons of genes" if options.no_introns else "genes, including their introns"
            sentences.append(
                f"Reads of the {kit} libraries were assigned to {regions}. "
                "Cell barcodes were corrected and UMIs collapsed with mpirna's implementation of the rules with which "
                f"{cited('STARsolo')} reproduces Cell Ranger."
            )
        if options.features:
            features = file_names(options.features)
            sentences.append(f"Feature reads were matched to the sequences in {features}, allowing one mismatch.")
        sentences.append("Molecules were counted per barcode.")
        if options.velocity:
            sentences.append(f"Molecules were classified as spliced or unspliced as in STARsolo's {cited('Velocyto')}.")
        if options.multimappers:
            sentences.append(
                "For an additional matrix, molecules that matched several genes were distributed among them by "
                "expectation maximisation."
            )
        return " ".join(sentences)

    def _check(self, sample: Sample) -> None:
        """Refuse a sample whose reads do not fit the chemistry, or whose alignments lack the tags of cells."""
        options = self._setup.options
        chemistry = None if options.barcode_layout else options.chemistry
        lists = [self._cell_barcodes] if len(self._cell_barcodes) else []
        for lane in sample.lanes:
            # A script may be what gives the reads their layout.
            if not lane.is_empty and not (options.preprocess and lane.is_paired):
                check_barcode_reads(lane, self._layout, lists, chemistry, shortest_cdna(options.star_args))
        self._features.check(sample)
        for aligned_lane in sample.aligned:
            check_cell_tags(aligned_lane.file)
            reason = options.why_cell_tags_do_not_serve()
            if reason:
                raise MpirnaError(f"{aligned_lane.file.path}: {reason}")

    @cached_property
    def _velocity(self) -> Velocity | None:
        folder = self._setup.index_folder
        if not (folder and self._setup.options.velocity):
            return None
        transcripts = IndexTranscripts.read(StarIndex(folder), self._rows_of_genes)
        return Velocity(transcripts, self._setup.options.cdna_strandedness)

    def _described(self, rows: Rows, reads: AlignedReads) -> DropletBatch:
        """Add to the reads' rows where they lie, and the lists that the options need."""
        rows["is_intronic"] = are_intronic(reads, self._genome, self._gene_map)
        fits = no_members()
        candidates = no_members()
        if self._velocity:
            rows["exon_gene"], rows["fit_count"], fits = self._velocity.fits_of(reads)
        if self._setup.options.multimappers:
            rows["candidate_count"], candidates = self._droplet_reads.candidates_of(reads, rows["gene"] != NO_GENE)
        return DropletBatch(rows, fits, candidates)

    def _imported_rows(self, batch: AlignedBatch) -> Rows:
        """Return the rows of reads from a BAM or CRAM file, whose tags hold barcodes that are corrected already."""
        rows = self._droplet_reads.with_corrected_barcodes(batch.reads)
        # A read without a barcode has no positive code.
        codes = rows["barcode"][rows["barcode"] > 0]
        if len(self._cell_barcodes) and (self._cell_barcodes.indices_of(codes) < 0).any():
            raise MpirnaError("it has barcodes that --whitelist lacks. Give the right list, or none.")
        return rows

    def _count(self, sample: Sample, group: Group) -> MatrixParts:
        """Return this rank's parts of the library's matrices, unless the sample fails. Collective."""
        waiting = self._take_rows(sample)
        cell_barcodes = self._cell_barcodes if sample.lanes else AnyBarcodes(len(self._layout.barcode))
        exact = waiting.exact_reads(cell_barcodes)
        counter = MoleculeCounter(len(self._rows_of_genes), self._job, self._velocity, corrects_umis=bool(sample.lanes))
        counted = counter.count(sample.name, waiting, corrector(cell_barcodes, exact))
        figures = {
            "valid barcodes": counted.valid_barcodes,
            "molecules": counted.molecules,
            "intronic molecules": counted.intronic_molecules,
        }
        self._sums.add(sample.number, {**figures, "reads by gene": counted.reads_by_gene})
        if sample.aligned and waiting.total and not self._job.world.combine(counted.molecules, max):
            cause = f"{sample.first_file}: no read has a cell, a UMI and a gene. {FIX_FOR_CELL_TAGS}"
            self._study.fail(sample.number, cause)
        try:
            self._add_features(sample, exact, counted.parts, group)
        except BadFeatureReadsError as error:
            self._study.fail(sample.number, error)
        return counted.parts

    def _add_features(self, sample: Sample, exact: ExactReads, parts: MatrixParts, group: Group) -> None:
        """Count each of the sample's libraries of features into the `parts` of its genes. Collective."""
        for position, kind in enumerate(sample.feature_lanes):
            counted, reads = self._features.count(sample, kind, exact, group.scratch / "features")
            parts[MAIN] += counted.parts[MAIN]
            is_this_library = np.arange(len(sample.feature_lanes)) == position
            figures = {
                "feature reads": is_this_library * (reads if self._job.world.is_first else 0),
                "counted feature reads": is_this_library * counted.reads_by_gene.sum(),
            }
            self._sums.add(sample.number, {**figures, "feature molecules": counted.molecules})


def _facts_in(sums: Mapping[str, Ints]) -> dict[str, Any]:
    """Return a library's facts, from what its ranks and the writer of its matrices have summed."""
    aligned = total_in(sums, "aligned reads")
    counted = int(sums["reads by gene"].sum())
    molecule_count = total_in(sums, "molecules")
    facts = {
        "molecules": molecule_count,
        "counted_reads": counted,
        "genes_detected": int(np.count_nonzero(sums["reads by gene"])),
        "valid_barcode_share": total_in(sums, "valid barcodes") / aligned if aligned else None,
        "saturation": 1 - molecule_count / counted if counted else None,
        "intronic_molecule_share": total_in(sums, "intronic molecules") / molecule_count if molecule_count else None,
        "barcode_ranks": np.column_stack([sums["plotted ranks"], sums["molecules at those ranks"]]).tolist(),
    }
    if "feature reads" not in sums:
        return facts
    # These have an entry for each type of library.
    reads = sums["feature reads"]
    counted_reads = sums["counted feature reads"]
    return facts | {
        "feature_reads": int(reads.sum()),
        "counted_feature_share": float(counted_reads.sum() / reads.sum()) if reads.any() else None,
        "lowest feature share": float(np.min(counted_reads[reads > 0] / reads[reads > 0], initial=1)),
        "has empty features": not reads.all(),
        "feature_molecules": total_in(sums, "feature molecules"),
    }
