"""Bulk UMIs, in both commands: the reads' places and UMIs are shuffled, and one bit a read or pair comes back."""

from collections.abc import Iterable, Sequence

import numpy as np

from mpirna.formats.arrays import Rows
from mpirna.formats.bam import ReadGroup
from mpirna.formats.records import Records
from mpirna.genomics.molecules import bulk, spread
from mpirna.genomics.preparation.duplicates import Duplicates, library_numbers
from mpirna.genomics.record_checks import group_numbers
from mpirna.runtime.batches import each_bucket, shuffle_rows
from mpirna.runtime.job import Job


def umi_rows(records: Records, groups: Sequence[ReadGroup], tag: str | None) -> Rows:
    return bulk.described(records, library_numbers(groups)[group_numbers(records, groups)], tag)


def find_umi_duplicates(batches: Iterable[Rows], reads: int, found: Duplicates, job: Job) -> None:
    """Add this rank's share to `found`. All ranks' batches have about so many `reads`. Collective."""
    count = max(reads // job.limits.duplicate_bucket_records, job.world.size)
    buckets = shuffle_rows(job, "umis", ((spread(own["place"] + own["library"], count), own) for own in batches), count)
    for bucket in each_bucket(job, "duplicates", buckets):
        if len(rows := np.frombuffer(buckets.rows(bucket), bulk.READS)):
            job.trace.count(len(rows))
            found.add(bulk.duplicate_templates(rows))
