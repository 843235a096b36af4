"""`count --keep-bam`: every sample's sorted BAM, from alignments that lie on all nodes."""

import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from mpirna.errors import check_balance
from mpirna.formats.arrays import Ints
from mpirna.formats.records import Records
from mpirna.genomics.bam_parts import plan_parts, sample_keys
from mpirna.genomics.tallies import READ_BITS, by_sample
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import Setup
from mpirna.options.count import CountOptions
from mpirna.results.checkpoints import Place
from mpirna.runtime.batches import BatchWriter
from mpirna.stages.bam.parted import PartedBam, write_bams
from mpirna.stages.products import Aligned


class KeptBams:
    def __init__(self, setup: Setup[CountOptions], place_of: Callable[[Sample], Place]) -> None:
        """Without --keep-bam it does nothing."""
        self._study, self._genome, self._place_of, self._job = setup.study, setup.genome, place_of, setup.job
        self._batches, self._is_wanted = (
            BatchWriter(setup.job.node_scratch / "alignments", setup.job),
            setup.options.keep_bam,
        )
        self._keys, self._records = defaultdict[int, list[Ints]](list), np.zeros(len(setup.study.entries), np.int64)

    def add(self, batch: Aligned) -> None:
        if not self._is_wanted:
            return
        self._batches.put(batch.output.to_bytes())
        for number, own in by_sample(batch.output):
            self._keys[number].append(sample_keys(own, self._genome, self._job.limits.part_records))
            self._records[number] += len(own)

    def write(self, group: Sequence[int]) -> list[str]:
        """Stage these samples' files, and return their suffixes. Other samples' records stay. Collective."""
        job, numbers = self._job, [number for number in group if number in self._study.samples]
        if not self._is_wanted:
            return []
        keys = job.world.allgather({number: self._keys.pop(number, []) for number in numbers})
        bams = {}
        for sample in (self._study.samples[number] for number in numbers):
            cuts = plan_parts([own for part in keys for own in part[sample.number]], job.limits.part_records)
            bams[sample.number] = PartedBam(sample, self._place_of(sample), "bam", self._genome, cuts)
        firsts = dict(zip(bams, accumulate((len(bam.parts) for bam in bams.values()), initial=0), strict=False))

        def route(records: Records) -> tuple[Records, Ints]:
            owners = records.templates >> READ_BITS
            if (later := ~np.isin(owners, [*numbers, *self._study.failed])).any():
                self._batches.put(records.take(later).to_bytes())
            records = records.take(np.isin(owners, numbers))
            parts = [firsts[number] + bams[number].route(own)[1] for number, own in by_sample(records)]
            return records, np.concatenate([np.empty(0, np.int64), *parts])

        batches = self._batches.take_all(Records.from_bytes).each("shuffle BAM", last_use=True)
        written = write_bams(batches, route, list(bams.values()), job)
        aligned = job.world.combine(int(self._records[numbers].sum()), operator.add)
        check_balance("the BAM files", {"records were aligned": aligned, "written": written})
        return next((bam.suffixes for bam in bams.values()), [])
