"""Counting alleles, in both commands: what reads show at the SNPs is shuffled by fragment or molecule, and summed."""

import operator
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pysam

from mpirna.errors import check_balance
from mpirna.formats.arrays import Rows
from mpirna.formats.bam.alignment_file import AlignmentFile
from mpirna.formats.bam.spans import bam_spans, read_bam_span
from mpirna.formats.files import refreshed
from mpirna.formats.records import Records
from mpirna.genomics.alleles import pileup
from mpirna.genomics.molecules import spread
from mpirna.runtime.batches import BatchWriter, each_bucket, shuffle_rows
from mpirna.runtime.job import Job

TASK = "count alleles"
_HELD_BYTES = 4 << 20


class AlleleCounter:
    """Observations wait on scratch until their samples are due."""

    def __init__(self, job: Job) -> None:
        self._job, self._batches = job, BatchWriter(job.node_scratch / "observations", job)
        self._held, self._waiting = bytearray(), 0

    def add(self, observations: Rows) -> None:
        self._held += observations.tobytes()
        self._waiting += len(observations)
        if len(self._held) >= _HELD_BYTES:
            self._store()

    def counts(self, samples: Iterable[int]) -> Rows:
        """These samples' COUNTS, on the first rank. Collective."""
        job, due, account = self._job, list(samples), np.array([self._waiting, 0])
        self._store()
        batches, self._waiting = self._batches.take_all(lambda data: np.frombuffer(data, pileup.OBSERVATIONS)), 0
        waiting = job.world.combine(int(account[0]), operator.add)
        count = max(waiting // job.limits.duplicate_bucket_records, job.world.size)

        def due_rows() -> Iterator[Rows]:
            for rows in batches.each(TASK, last_use=True):
                is_due = np.isin(rows["sample"], due)
                self.add(rows[~is_due])
                yield rows[is_due]

        routed = ((spread(pileup.molecule_keys(rows), count), rows) for rows in due_rows())
        buckets, parts = shuffle_rows(job, "alleles", routed, count), []
        for bucket in each_bucket(job, TASK, buckets):
            rows = np.frombuffer(buckets.rows(bucket), pileup.OBSERVATIONS)
            account[1] += len(rows)
            parts.append(pileup.counted(rows))
        judged = job.world.combine(int(account[1]) + self._waiting, operator.add)
        check_balance("counting alleles", {"bases were seen": waiting, "counted or kept for later": judged})
        return pileup.summed(job.world.gather(pileup.summed(parts)))

    def _store(self) -> None:
        if self._held:
            self._batches.put(bytes(self._held))
            self._held.clear()


def records_in(bam: Path, job: Job) -> Iterator[Records]:
    """This rank's share of a BAM file of ours, with mates apart. Collective."""
    world, found = job.world, 0

    def look() -> tuple[AlignmentFile, int]:
        pysam.set_verbosity(0)
        with pysam.AlignmentFile(str(bam)) as file:
            return AlignmentFile.inspect(bam, 33), file.mapped + file.unmapped

    file, written = world.once(look)
    refreshed(bam)
    for span in job.tasks(TASK, bam_spans(file, job.limits.span_bytes)[world.node_number :: len(world.nodes)]):
        if len(records := read_bam_span(file, span).records):
            found += len(records)
            job.trace.count(len(records))
            yield records
    check_balance(str(bam), {"records were written": written, "read again": world.combine(found, operator.add)})
