"""A sample's alignments on scratch, whoever made them."""

import operator
from dataclasses import dataclass, field

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome
from mpirna.formats.records import DUPLICATE, Records
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.genomics.selection import Selection
from mpirna.genomics.survey import Survey
from mpirna.workflows.job import Job
from mpirna.workflows.routing import Store


@dataclass(frozen=True)
class Alignments:
    """Batches of whole templates, each on the node that made it."""

    batches: Store
    survey: Survey
    totals: dict[str, int]
    """For qc.csv."""
    were_duplicates: Ints
    """Those of this rank's templates that came with the flag, which their records have lost."""
    texts: dict[str, str] = field(default_factory=dict)
    """The aligner's small outputs, by suffix."""


class AlignmentKeeper:
    def __init__(self, genome: Genome, selection: Selection, job: Job) -> None:
        self._genome, self._selection, self._job = genome, selection, job
        self._batches, self._survey, self._reads = Store(job, "alignments"), Survey.empty(genome), np.zeros(3, np.int64)
        self._flagged: list[Ints] = []
        self._batches.discard()  # Of an attempt that failed.

    def add(self, records: Records) -> None:
        self._flagged.append(records.templates[records.heads()["flag"] & DUPLICATE != 0])
        records.set_duplicate_flags(np.zeros(len(records), np.bool_))
        self._survey.add(records, self._genome, self._selection, self._job.limits.part_records)
        reads = AlignedReads(records)
        self._reads += len(reads.firsts), reads.uniquely_mapped.sum(), reads.multi_mapped.sum()
        self._batches.put(records.to_bytes())

    def of_all_ranks(self, aligned: int = 0, dropped: int = 0) -> Alignments:
        """An aligner that leaves out unmapped reads says how many it was given, and how many were dropped before."""
        kept, unique, multiple = self._job.world.combine(self._reads, np.add).tolist()
        totals = {"input_reads": (aligned or kept) + dropped, "dropped_reads": dropped}
        totals |= {
            "uniquely_mapped": unique,
            "multi_mapped": multiple,
            "unmapped": (aligned or kept) - unique - multiple,
        }
        survey = self._job.world.combine(self._survey, operator.add)
        return Alignments(self._batches, survey, totals, np.concatenate([np.empty(0, np.int64), *self._flagged]))
