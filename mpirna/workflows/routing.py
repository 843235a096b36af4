"""Records on their way between stages: kept on a node's scratch, or shuffled to the node that owns them."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, pairwise
from pathlib import Path

import numpy as np

from mpirna.formats import zstd
from mpirna.formats.arrays import Ints
from mpirna.formats.records import Records
from mpirna.parallel.shuffle import Block, Buckets, shuffle
from mpirna.workflows.job import Job

Route = Callable[[Records], tuple[Records, Ints]]
"""From a batch to the records to send, and each one's bucket."""


class Store:
    """Batches that stay on the node that made them, for any of its ranks to work on."""

    def __init__(self, job: Job, name: str) -> None:
        self._job, self._folder, self._numbers = job, job.node_scratch / name, count()
        self._folder.mkdir(exist_ok=True)
        self._sizes: dict[Path, int] = {}
        """Of this rank's files. A listing of the folder would not miss one that was lost."""

    def put(self, batch: bytes) -> None:
        file = self._folder / f"{next(self._numbers)}.{self._job.world.rank}"
        self._sizes[file] = file.write_bytes(zstd.squeeze(batch))

    def share_out(self, stage: str, last_use: bool = False, takes_part: bool = True) -> Iterator[bytes]:
        """This rank's share of the node's batches, the largest first."""
        sizes = self._job.world.node.combine(dict(self._sizes), operator.or_)
        if last_use:
            self._sizes.clear()
        listing = sorted(sizes, key=lambda file: -sizes[file])
        return (_load(file, last_use) for file in self._job.tasks(stage, listing, lambda file: file.name, takes_part))

    def discard(self) -> None:
        self._job.world.node.barrier()
        self._sizes.clear()
        for file in self._folder.glob(f"*.{self._job.world.rank}"):
            file.unlink()

    def records(self, stage: str, last_use: bool = False, takes_part: bool = True) -> Iterator[Records]:
        batches = self.share_out(stage, last_use, takes_part)
        return (_counted(Records.from_bytes(batch), self._job) for batch in batches)


def _load(file: Path, last_use: bool) -> bytes:
    squeezed = file.read_bytes()
    if last_use:
        file.unlink()
    return zstd.unsqueeze(squeezed, file)


def _counted(records: Records, job: Job) -> Records:
    job.trace.count(len(records))
    return records


def shuffle_blocks(job: Job, name: str, blocks: Iterable[Block], costs: Sequence[float]) -> Buckets:
    return shuffle(job.world, blocks, costs, job.node_scratch / name, job.limits.round_bytes)


def shuffle_records(job: Job, name: str, batches: Iterable[Records], route: Route, costs: Sequence[float]) -> Buckets:
    """Send records to the nodes that own their buckets. `costs` has one entry per bucket."""

    def blocks() -> Iterator[Block]:
        for batch in batches:
            records, buckets = route(batch)
            block_records = max(1, job.limits.block_bytes * len(records) // max(1, len(records.data)))
            for bucket, members in by_bucket(buckets, block_records):
                yield bucket, records.take(members).to_bytes()

    return shuffle_blocks(job, name, blocks(), costs)


def by_bucket(buckets: Ints, most: int) -> Iterator[tuple[int, Ints]]:
    """Each bucket with the indexes of its members, at `most` so many at a time."""
    order = np.argsort(buckets, kind="stable")
    edges = np.flatnonzero(np.diff(buckets[order], prepend=-1, append=-1)).tolist()
    for start, end in pairwise(edges):
        for at in range(start, end, most):
            yield int(buckets[order[start]]), order[at : min(at + most, end)]


def drain_records(buckets: Buckets, number: int) -> Iterator[Records]:
    return map(Records.from_bytes, buckets.drain(number))
