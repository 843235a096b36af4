"""`count --keep-bam`: every sample's sorted BAM file, from alignments that lie on all nodes."""

import operator
from collections import Counter, defaultdict

import numpy as np

from mpirna.engine.group import Group
from mpirna.engine.stage import Sink, Stream
from mpirna.errors import check_balance
from mpirna.formats.arrays import Ints
from mpirna.formats.records import Records
from mpirna.genomics.aligned_batch import READ_BITS, AlignedBatch, by_sample
from mpirna.genomics.bam_parts import plan_parts, sample_keys
from mpirna.runtime.batches import BatchWriter
from mpirna.stages.bam.parted import PartedBam, write_bams


class KeepBam(Sink):
    """The stage of `count --keep-bam`, which sorts each sample's alignments into a BAM file."""

    name = "the BAM file"
    task = "sort BAM"
    progress_share = 5
    marker = "bam"
    outputs = ("bam", "bam.bai", "bam.csi")

    def start(self, group: Group) -> None:
        self._waiting = BatchWriter(group.scratch / "alignments", self._job)
        self._sort_keys = defaultdict[int, list[Ints]](list)
        """Some of each sample's, from which its file is cut into parts of even size."""
        self._record_counts = Counter[int]()

    def add(self, batch: AlignedBatch) -> None:
        self._waiting.put(batch.records.to_bytes())
        for number, records in by_sample(batch.records):
            self._sort_keys[number].append(sample_keys(records, self._genome, self._job.limits.part_records))
            self._record_counts[number] += len(records)

    def finish(self, group: Group, reads: Stream) -> None:
        job = self._job
        bams = self._planned_files(group)
        first_parts: dict[int, int] = {}
        part_count = 0
        for number, bam in bams.items():
            first_parts[number] = part_count
            part_count += len(bam.parts)

        def route(records: Records) -> tuple[Records, Ints]:
            """The records of samples that have failed are dropped."""
            records = records.take(np.isin(records.templates >> READ_BITS, list(bams)))
            parts = [first_parts[number] + bams[number].route(stretch)[1] for number, stretch in by_sample(records)]
            return records, np.concatenate([np.empty(0, np.int64), *parts])

        batches = self._waiting.take_all(Records.from_bytes).each("shuffle BAM", last_use=True)
        written = write_bams(batches, route, list(bams.values()), job)
        aligned = job.world.combine(sum(self._record_counts[number] for number in bams), operator.add)
        check_balance("the BAM files", {"records were aligned": aligned, "written": written})

        def save() -> None:
            for number, bam in bams.items():
                group.checkpoints[number].save_alone(staged=bam.suffixes)

        job.world.once(save)

    def _planned_files(self, group: Group) -> dict[int, PartedBam]:
        keys_by_rank = self._job.world.allgather(dict(self._sort_keys))
        bams = {}
        for sample in group.samples:
            sort_keys = [keys for of_rank in keys_by_rank for keys in of_rank.get(sample.number, [])]
            cuts = plan_parts(sort_keys, self._job.limits.part_records)
            bams[sample.number] = PartedBam(
                sample, group.checkpoints[sample.number].destination, "bam", self._genome, cuts
            )
        return bams
