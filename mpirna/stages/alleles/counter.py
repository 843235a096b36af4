"""Counting alleles, in both commands: what reads show at the SNPs is shuffled by fragment or molecule, and summed."""

import operator
from pathlib import Path

import numpy as np

from mpirna.errors import check_balance
from mpirna.formats.arrays import Rows
from mpirna.genomics.alleles import pileup
from mpirna.genomics.molecules import bucket_by_hash
from mpirna.runtime.batches import BatchWriter, each_bucket, shuffle_rows
from mpirna.runtime.job import Job

TASK = "count alleles"
_HELD_BYTES = 4 << 20


class AlleleCounter:
    """Observations wait on scratch until all have been added."""

    def __init__(self, scratch: Path, job: Job) -> None:
        self._job = job
        self._batches = BatchWriter(scratch / "observations", job)
        self._held = bytearray()
        self._added = 0

    def add(self, observations: Rows) -> None:
        self._held += observations.tobytes()
        self._added += len(observations)
        if len(self._held) >= _HELD_BYTES:
            self._store()

    def counts(self) -> Rows:
        """Return the COUNTS of all that was added, on the first rank. Collective."""
        job = self._job
        self._store()
        batches = self._batches.take_all(lambda data: np.frombuffer(data, pileup.OBSERVATIONS))
        added = job.world.combine(self._added, operator.add)
        bucket_count = max(added // job.limits.duplicate_bucket_records, job.world.size)
        observations = batches.each(TASK, last_use=True)
        routed = ((bucket_by_hash(pileup.molecule_keys(rows), bucket_count), rows) for rows in observations)
        buckets = shuffle_rows(job, "alleles", routed, bucket_count)
        parts = []
        judged = 0
        for bucket in each_bucket(job, TASK, buckets):
            rows = np.frombuffer(buckets.rows(bucket), pileup.OBSERVATIONS)
            judged += len(rows)
            parts.append(pileup.counted(rows))
        check_balance(
            "counting alleles", {"bases were seen": added, "counted": job.world.combine(judged, operator.add)}
        )
        return pileup.summed(job.world.gather(pileup.summed(parts)))

    def _store(self) -> None:
        if self._held:
            self._batches.put(bytes(self._held))
            self._held.clear()
