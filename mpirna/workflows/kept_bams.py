"""`count --keep-bam`: every sample's sorted BAM, from alignments that lie on all nodes."""

import operator
from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import accumulate

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome
from mpirna.formats.parted_bam import part_paths
from mpirna.formats.records import Records
from mpirna.genomics.bam_parts import parts_of, plan_parts, sample_keys
from mpirna.genomics.tallies import READ_BITS, by_sample
from mpirna.workflows.job import Job
from mpirna.workflows.routing import Store
from mpirna.workflows.sample import Sample
from mpirna.workflows.sorted_bam import join_bams, sort_parts


class KeptBams:
    def __init__(self, genome: Genome, job: Job) -> None:
        self._genome, self._job, self._batches = genome, job, Store(job, "alignments")
        self._keys: list[tuple[int, Ints]] = []
        self._batches.discard()  # Of an attempt that failed.

    def add(self, records: Records) -> None:
        self._batches.put(records.to_bytes())
        part_records = self._job.limits.part_records
        self._keys += [(sample, sample_keys(own, self._genome, part_records)) for sample, own in by_sample(records)]

    def write(self, samples: Mapping[int, Sample], failed: Collection[int]) -> None:
        """Leaves these samples' files among their outputs. Other samples' records stay for a later call."""
        job, genome, keys = self._job, self._genome, defaultdict(list)
        for number, found in job.world.combine([pair for pair in self._keys if pair[0] in samples], operator.add):
            keys[number].append(found)
        self._keys = [pair for pair in self._keys if pair[0] not in samples]
        plans = {number: plan_parts(keys[number], job.limits.part_records) for number in samples}
        paths = {number: part_paths(samples[number].output("bam"), len(plan) + 1) for number, plan in plans.items()}
        firsts = dict(zip(paths, accumulate(map(len, paths.values()), initial=0), strict=False))

        def route(records: Records) -> tuple[Records, Ints]:
            numbers = records.templates >> READ_BITS
            if (later := ~np.isin(numbers, [*samples, *failed])).any():
                self._batches.put(records.take(later).to_bytes())
            records = records.take(np.isin(numbers, list(samples)))
            parts = [firsts[number] + parts_of(own, genome, plans[number]) for number, own in by_sample(records)]
            return records, np.concatenate([np.empty(0, np.int64), *parts])

        all_paths = [path for own in paths.values() for path in own]
        sort_parts(self._batches.records("shuffle BAM", last_use=True), route, all_paths, job)
        if own := [(samples[n], len(paths[n])) for n in list(samples)[job.world.rank :: job.world.size]]:
            for condition in join_bams(own, "bam", genome, (), job):
                job.world.wait_until(condition)
        job.world.barrier()
