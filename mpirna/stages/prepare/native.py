"""`--prepare native`: duplicates, splitting and recalibration in our own kernels.

It works on batches as the aligner left them, mates side by side, and moves only their 5' ends to judge
duplicates. So its work is even and its memory bounded, however deep a gene is.
"""

from dataclasses import dataclass

import numpy as np

from mpirna.formats.genome import Genome
from mpirna.formats.records import Records
from mpirna.formats.sites.known_sites import KnownSites
from mpirna.genomics.preparation import recalibration
from mpirna.genomics.preparation.duplicates import ENDS, Duplicates, bucket_of, find_duplicates, read_ends
from mpirna.genomics.preparation.splitting import Introns, split_reads
from mpirna.inputs.sample import Sample
from mpirna.runtime.batches import Batches, each_bucket, shuffle_rows
from mpirna.runtime.job import Job
from mpirna.stages.products import Alignments, Marked, Pieces, Recalibrator


@dataclass(frozen=True)
class NativeEngine:
    """The engine that prepares reads with mpirna's kernels. StockEngine has the same methods."""

    genome: Genome
    job: Job

    def find_duplicates(self, sample: Sample, alignments: Alignments, found: Duplicates) -> None:
        """Add this rank's share of the duplicates to `found`. Collective."""
        job = self.job
        survey = alignments.survey
        bucket_count = max(survey.records // job.limits.duplicate_bucket_records, job.world.size)
        batches = alignments.batches.each("shuffle 1")
        all_ends = (read_ends(batch, sample.groups, survey.has_lone_reads) for batch in batches)
        routed = ((bucket_of(ends, bucket_count), ends) for ends in all_ends)
        buckets = shuffle_rows(job, "ends", routed, bucket_count)
        for bucket in each_bucket(job, "duplicates", buckets):
            ends = np.frombuffer(buckets.rows(bucket), ENDS)
            job.trace.count(len(ends))
            found.add(*find_duplicates(ends, len(found.optical)))

    def split(self, sample: Sample, marked: Marked) -> Batches[Records]:
        """Return batches that are split at introns whenever they are read. That costs less than storing the pieces."""
        introns = Introns(marked.survey.introns)
        return marked.batches.map(lambda records: split_reads(records, introns, self.genome))

    def count_errors(self, sample: Sample, pieces: Pieces, known_sites: KnownSites) -> str:
        """Count the errors outside known sites, and return the text of the recalibration table. Collective."""
        counts = pieces.batches.reduce(
            "prepare",
            recalibration.empty_counts(sample.groups, pieces.survey.longest_read),
            lambda counts, batch: recalibration.count_errors(batch, self.genome, known_sites, sample.groups, counts),
        )
        with self.job.trace.task("recalibration table"):
            return recalibration.report_text(counts, sample.groups)

    def recalibrator(self, sample: Sample, table: str) -> Recalibrator:
        """Return a function that applies the table to pieces, in place."""
        model = recalibration.Recalibrator(table, sample.groups)

        def recalibrate(pieces: Records) -> Records:
            model.apply(pieces)
            return pieces

        return recalibrate
