"""Bringing what all ranks have found of a sample to one rank, in order and in pieces of bounded size.

What is found are rows of integers, whose first column is a position, such as a site.

1. Each rank keeps its rows on scratch until all alignments have passed.
2. The ranks add up how many rows each sample has, and cut its range of positions into parts accordingly.
3. A shuffle sends each row to the bucket of its sample and part.
4. The ranks share out the buckets. Each merges a bucket's rows, and writes the result to a file that all nodes see.
5. They check that every row has been merged, and share out the samples. Each reads its sample's files in order.
"""

import operator
import os
import pickle
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from mpirna.engine.group import Group
from mpirna.engine.stage import Stage
from mpirna.errors import check_balance
from mpirna.formats import zstd
from mpirna.formats.arrays import Ints, summed
from mpirna.formats.files import refreshed
from mpirna.formats.spill import Items
from mpirna.inputs.sample import Sample
from mpirna.parallel.shuffle import Buckets, shuffle
from mpirna.results.tables import Facts
from mpirna.runtime.batches import BatchWriter, each_bucket
from mpirna.runtime.job import Job

T = TypeVar("T")
U = TypeVar("U")
Merge = Callable[[Iterator[tuple[Ints, bytearray]]], bytes]
"""It takes batches of one part's rows with their texts, and returns what is to be kept of them."""


def each_of(items: Sequence[T], work: Callable[[T], U], task: str, job: Job) -> list[U]:
    """Share out the items among all ranks, and return the results of `work` in order, on every rank. Collective."""
    world = job.world
    results: dict[int, U] = {}
    indices = range(world.node_number, len(items), len(world.nodes))

    def in_thread(index: int) -> U:
        if len(indices) < world.node.size:
            # Some ranks are idle, so a library that has threads of its own may use their cores.
            os.sched_setaffinity(0, world.node.cores)
        return work(items[index])

    for index in job.tasks(task, indices):
        results[index] = world.wait_for(partial(in_thread, index))
    all_results = world.combine(results, operator.or_)
    return [all_results[index] for index in range(len(items))]


class _Found(NamedTuple):
    sample: int
    rows: Ints
    texts: Sequence[bytes]

    def as_items(self, buckets: Ints) -> Items:
        items = Items.of_rows(buckets, self.rows)
        if not self.texts:
            return items
        data = np.frombuffer(b"".join(self.texts), np.uint8)
        return replace(items, data=data, offsets=np.cumsum([0, *map(len, self.texts)]))


class Collector:
    """The rows of one group. Only `add` is not collective."""

    def __init__(self, name: str, width: int, group: Group, job: Job) -> None:
        """`name` is that of its files, and `width` the number of a row's columns."""
        self._name = name
        self._width = width
        self._group = group
        self._job = job
        self._waiting = BatchWriter(group.scratch / name, job)
        self._unwritten: list[_Found] = []
        self._unwritten_bytes = 0
        self._row_counts = Counter[int]()
        self._range_ends = Counter[int]()
        """For each sample, one more than its highest position."""
        self._merged_rows = 0
        self._files: dict[int, list[Path]] = {}
        """The file of each part of each sample."""

    def add(self, sample: int, rows: Ints, texts: Sequence[bytes] = ()) -> None:
        """Add some of a sample's rows, each with a text if there are any."""
        if not len(rows):
            return
        self._row_counts[sample] += len(rows)
        self._range_ends[sample] = max(self._range_ends[sample], int(rows[:, 0].max()) + 1)
        self._unwritten.append(_Found(sample, rows, texts))
        self._unwritten_bytes += rows.nbytes + sum(map(len, texts))
        if self._unwritten_bytes >= self._job.limits.batch_bytes:
            self._write()

    def merge(self, task: str, merge: Merge) -> None:
        """Do steps 2 to 4, and the check."""
        job = self._job
        self._write()
        row_counts = job.world.combine(self._row_counts, operator.add)
        # Of two counters, `|` keeps the larger counts.
        range_ends = job.world.combine(self._range_ends, operator.or_)
        bucket_rows = job.limits.duplicate_bucket_records
        part_counts = {sample.number: -(-row_counts[sample.number] // bucket_rows) for sample in self._group.samples}
        self._files = {
            number: [
                self._group.checkpoints[number].destination.staged(f"{self._name}.part{part}") for part in range(count)
            ]
            for number, count in part_counts.items()
        }
        files = [file for of_sample in self._files.values() for file in of_sample]
        costs = [1.0] * len(files)
        routed = self._routed(task, part_counts, range_ends)
        buckets = shuffle(
            job.world, routed, costs, self._group.scratch / f"{self._name}-parts", job.limits, job.roles.works
        )
        for bucket in each_bucket(job, task, buckets):
            files[bucket].write_bytes(zstd.compress(merge(self._rows_in(buckets, bucket))))
        found = sum(row_counts[number] for number in part_counts)
        merged = job.world.combine(self._merged_rows, operator.add)
        check_balance(task, {"rows were found": found, "merged": merged})

    def for_each_sample(self, task: str, work: Callable[[Sample], T]) -> dict[int, T]:
        """Have some rank call `work` for each sample, which may read its `parts`. Return the results by number."""

        def work_and_tidy(sample: Sample) -> T:
            result = work(sample)
            for file in self._files[sample.number]:
                file.unlink()
            return result

        largest_first = sorted(self._group.samples, key=lambda sample: -len(self._files[sample.number]))
        results = each_of(largest_first, work_and_tidy, task, self._job)
        return {sample.number: result for sample, result in zip(largest_first, results, strict=True)}

    def parts(self, sample: Sample) -> Iterator[bytes]:
        """Yield what was kept of each of the sample's parts, in order."""
        for file in self._files[sample.number]:
            yield zstd.decompress_checked(refreshed(file).read_bytes(), file)

    def _write(self) -> None:
        if self._unwritten:
            self._waiting.put(pickle.dumps(self._unwritten))
        self._unwritten = []
        self._unwritten_bytes = 0

    def _routed(self, task: str, part_counts: Mapping[int, int], range_ends: Mapping[int, int]) -> Iterator[Items]:
        """Yield this rank's share of the waiting items with their buckets. Those of failed samples are dropped."""
        first_buckets = dict(zip(part_counts, np.cumsum([0, *part_counts.values()]).tolist(), strict=False))
        for batch in self._waiting.take_all(pickle.loads).each(task, last_use=True):
            for found in batch:
                if found.sample in part_counts:
                    part_length = -(-range_ends[found.sample] // part_counts[found.sample])
                    yield found.as_items(first_buckets[found.sample] + found.rows[:, 0] // part_length)

    def _rows_in(self, buckets: Buckets, bucket: int) -> Iterator[tuple[Ints, bytearray]]:
        for row_bytes, texts in buckets.read(bucket, self._job.limits.batch_bytes):
            rows = np.frombuffer(row_bytes, np.int64).reshape(-1, self._width)
            self._merged_rows += len(rows)
            yield rows, texts


class RowSums(Collector):
    """A collector of rows in which those with equal keys are added up, as `summed` does that."""

    def add_up(self, task: str, key_columns: int, max_columns: int = 0) -> None:
        def merge(batches: Iterator[tuple[Ints, bytearray]]) -> bytes:
            total = self._no_rows()
            for rows, _ in batches:
                total = summed(np.concatenate([total, rows]), key_columns, max_columns)
            return total.tobytes()

        self.merge(task, merge)

    def rows_by_part(self, sample: Sample) -> Iterator[Ints]:
        return (np.frombuffer(part, np.int64).reshape(-1, self._width) for part in self.parts(sample))

    def rows_of(self, sample: Sample) -> Ints:
        return np.concatenate([self._no_rows(), *self.rows_by_part(sample)])

    def _no_rows(self) -> Ints:
        return np.empty((0, self._width), np.int64)


def save_staged(stage: Stage, group: Group, facts: Mapping[int, Facts]) -> None:
    """Save each sample's checkpoint with its facts, and publish the files that the stage gives it. Collective."""

    def save() -> None:
        for sample in group.samples:
            suffixes = [suffix for suffix in stage.outputs if stage.writes(suffix, sample)]
            group.checkpoints[sample.number].save_alone(facts.get(sample.number), staged=suffixes)

    group.world.once(save)
