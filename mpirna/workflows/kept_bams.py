"""`count --keep-bam`: every sample's sorted BAM, from alignments that lie on all nodes."""

import operator
from collections import defaultdict
from itertools import accumulate
from pathlib import Path

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome
from mpirna.formats.records import Records
from mpirna.genomics.bam_parts import parts_of, plan_parts, sample_keys
from mpirna.genomics.tallies import READ_BITS, by_sample
from mpirna.workflows.job import Job
from mpirna.workflows.routing import Store
from mpirna.workflows.sorted_bam import join_parts, part_paths, sort_parts
from mpirna.workflows.study import Study


class KeptBams:
    def __init__(self, genome: Genome, job: Job) -> None:
        self._genome, self._job, self._batches = genome, job, Store(job, "alignments")
        self._keys: list[tuple[int, Ints]] = []

    def add(self, records: Records) -> None:
        self._batches.put(records.to_bytes())
        part_records = self._job.limits.part_records
        self._keys += [(sample, sample_keys(own, self._genome, part_records)) for sample, own in by_sample(records)]

    def write(self, study: Study, folder: Path) -> None:
        job, genome, samples, keys = self._job, self._genome, study.samples, defaultdict(list)
        for number, found in job.world.combine(self._keys, operator.add):
            keys[number].append(found)
        plans = {number: plan_parts(keys[number], job.limits.part_records) for number in samples}
        paths = {number: part_paths(samples[number], plan) for number, plan in plans.items()}
        firsts = dict(zip(paths, accumulate(map(len, paths.values()), initial=0), strict=False))

        def route(records: Records) -> tuple[Records, Ints]:
            records = records.take(~np.isin(records.templates >> READ_BITS, list(study.failed)))
            parts = [firsts[number] + parts_of(own, genome, plans[number]) for number, own in by_sample(records)]
            return records, np.concatenate([np.empty(0, np.int64), *parts])

        all_paths = [path for own in paths.values() for path in own]
        sort_parts(self._batches.records("shuffle BAM", last_use=True), route, all_paths, job)
        job.world.barrier()
        for number in list(samples)[job.world.rank :: job.world.size]:
            with job.trace.task("join BAM", samples[number].name):
                join_parts(samples[number], paths[number], genome)
                samples[number].publish(folder / samples[number].name)
