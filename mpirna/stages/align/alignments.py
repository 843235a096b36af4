"""A sample's alignments on scratch, whether they come from STAR, the user's files or an earlier run's BAM."""

import operator
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mpirna.engine.stage import SampleStage
from mpirna.errors import check_balance
from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome
from mpirna.formats.records import DUPLICATE, Records
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.genomics.calling.selection import Selection
from mpirna.genomics.survey import Survey
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import CallSetup
from mpirna.inputs.study import Study
from mpirna.results.checkpoints import Checkpoint
from mpirna.results.tables import Facts
from mpirna.runtime.batches import BatchWriter
from mpirna.runtime.job import Job
from mpirna.stages.importing import Importer
from mpirna.stages.products import Alignments, MappingTotals

MAPPING_COLUMNS = ("input_reads", "dropped_reads", "uniquely_mapped", "multi_mapped", "unmapped")


def given_as_alignments(samples: int, study: Study) -> str:
    """Return the sentence of methods which says that this many samples were not aligned by mpirna."""
    if samples == len(study.samples):
        return "The reads had been aligned beforehand."
    return f"{samples:,} of the {len(study.samples):,} samples had been aligned beforehand."


def mapping_totals_in(facts: Facts) -> MappingTotals:
    return MappingTotals(facts["input_reads"] - facts["dropped_reads"], facts["uniquely_mapped"], facts["multi_mapped"])


class AlignmentStore:
    """It stores this rank's batches on scratch, and surveys them for the later stages."""

    def __init__(self, folder: Path, genome: Genome, selection: Selection, job: Job) -> None:
        self._genome = genome
        self._selection = selection
        self._part_records = job.limits.part_records
        self.batches = BatchWriter(folder, job)
        self.survey = Survey.empty(genome)
        self.reads = np.zeros(3, np.int64)
        """The numbers of all reads, of the uniquely mapped ones and of the multi-mapped ones."""
        self.flagged: list[Ints] = [np.empty(0, np.int64)]
        """The templates that came with a duplicate flag."""

    def add(self, records: Records) -> None:
        """Note and clear the batch's duplicate flags, count its reads, and store it."""
        is_duplicate = records.heads()["flag"] & DUPLICATE != 0
        self.flagged.append(records.templates[is_duplicate])
        records.set_duplicate_flags(np.zeros(len(records), np.bool_))
        self.survey.add(records, self._genome, self._selection, self._part_records)
        reads = AlignedReads(records)
        self.reads += (len(reads.firsts), reads.uniquely_mapped.sum(), reads.multi_mapped.sum())
        self.batches.put(records.to_bytes())


class AlignmentStage(SampleStage):
    """The base class of the stages that give a sample's alignments."""

    marker = "alignment"
    outputs = ("pass1.SJ.out.tab", "SJ.out.tab", "Log.final.out")
    main_columns: tuple[str, ...] = MAPPING_COLUMNS

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._study = setup.study
        self._selection = setup.selection
        self._is_called = not setup.options.stop_after
        self._importer = Importer(setup, setup.options.counts)

    def writes(self, suffix: str, sample: Sample) -> bool:
        return bool(sample.lanes)

    def recorded(self, facts: Facts) -> Mapping[str, object]:
        return {"dropped_reads": facts["dropped_reads"]}

    def restore(self, sample: Sample, checkpoint: Checkpoint) -> Alignments:
        """Read the alignments back from the BAM file that an earlier run wrote. `checkpoint` is that file's."""
        world = self._job.world
        span_bytes = self._job.limits.span_bytes
        reopened = world.once(lambda: sample.from_written_bam(checkpoint.destination.result("bam"), span_bytes))
        keeper = self._imported(reopened)
        alignments, _ = self._gathered(sample, keeper)
        marker, flags_still_hold = world.once(lambda: (checkpoint.marker(), checkpoint.holds()))
        found = alignments.survey.records
        # A marker of version 1 does not give the number of records.
        written = marker.facts.get("records", found) if marker else 0
        check_balance(f"{sample.name}'s BAM file", {"records were written": written, "read again": found})
        if flags_still_hold:
            return replace(alignments, known_duplicates=np.concatenate(keeper.flagged))
        return alignments

    def _keeper_for(self, sample: Sample) -> AlignmentStore:
        return AlignmentStore(
            self._job.scratch_of(sample.number) / "alignments", self._genome, self._selection, self._job
        )

    def _imported(self, sample: Sample) -> AlignmentStore:
        """Read the sample's BAM or CRAM files, and return the keeper of this rank's share. Collective."""
        keeper = self._keeper_for(sample)
        for _, records in self._importer.templates([sample]):
            keeper.add(records)
        return keeper

    def _gathered(
        self, sample: Sample, keeper: AlignmentStore, aligned: int = 0, dropped: int = 0
    ) -> tuple[Alignments, dict[str, Any]]:
        """Join what all ranks have kept, and return the alignments with the facts for qc.csv. Collective.

        If the aligner leaves out unmapped reads, `aligned` is the number of reads that it got. `dropped` is the number
        that never reached it.
        """
        self._study.require(sample.number)
        world = self._job.world
        survey = world.combine(keeper.survey, operator.add)
        if self._is_called and not survey.piece_ends.any():
            cause = "no read maps uniquely, so there is nothing to call. Is the genome that of the reads' organism?"
            self._study.fail(sample.number, f"{sample.first_file}: {cause}")
            self._study.require(sample.number)
        kept, unique, multiple = world.combine(keeper.reads, np.add).tolist()
        aligner_input = aligned or kept
        facts = {
            "layout": "paired" if sample.is_paired else "single",
            "quality_offset": sample.quality_offset,
            "input_reads": aligner_input + dropped,
            "dropped_reads": dropped,
            "uniquely_mapped": unique,
            "multi_mapped": multiple,
            "unmapped": aligner_input - unique - multiple,
        }
        return Alignments(keeper.batches.take_all(Records.from_bytes), survey), facts


class ReadAlignments(AlignmentStage):
    """All ranks read the user's BAM or CRAM files, and a shuffle on the read name joins mates."""

    name = "reading alignments"
    task = "read alignments"
    progress_share = 5

    def run(self, sample: Sample, checkpoint: Checkpoint) -> Alignments:
        alignments, facts = self._gathered(sample, self._imported(sample))
        checkpoint.save(facts)
        return alignments

    def methods(self, facts: Mapping[int, Facts]) -> str:
        return given_as_alignments(len(facts), self._study)
