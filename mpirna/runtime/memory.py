"""How many of a node's ranks can work, and how many can run a JVM, in the memory that it has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from mpirna.errors import MpirnaError

GIB = 1 << 30
IDLE_RANK_BYTES = int(0.15 * GIB)
WORKING_RANK_BYTES = int(0.7 * GIB)
"""With its aligner's own buffers."""
JVM_BYTES = int(2.4 * GIB)
"""With its heap full."""
JUNCTION_BYTES, MAX_TABLE_BYTES, TABLE_SHARE = 9000, 1_600_000_000, 0.2
"""Inserting takes so much for each junction, and a copy of the index's table of prefixes."""
MAX_NEW_JUNCTIONS, INPUT_BYTES_PER_JUNCTION, INDEX_BYTES_PER_JUNCTION = 250_000, 2000, 20_000
POOLED_TIMES = 4
STAR_BYTES_PER_BASE, OTHER_BYTES_PER_BASE = 9.5, 2.5
SCRATCH_PER_INPUT_BYTE = 3
GZIP_RATIO = 3.5
SCRATCH_BYTES_PER_RANK = GIB
"""In `count`."""


def gib(size: float) -> str:
    return f"{size / GIB:.{1 if size >= GIB / 10 else 3}f} GiB"


def estimated_index_bytes(aligner: str, bases: int) -> int:
    return int(bases * (STAR_BYTES_PER_BASE if aligner == "star" else OTHER_BYTES_PER_BASE))


def insertion_bytes(index: int, sample_bytes: Sequence[int], is_pooled: bool, known_junctions: int = 0) -> int:
    """STAR's own insertion also takes room for the junctions that the index has already."""
    reads, times = (sum(sample_bytes), POOLED_TIMES) if is_pooled else (max(sample_bytes, default=0), 1)
    new = min(reads // INPUT_BYTES_PER_JUNCTION, times * min(MAX_NEW_JUNCTIONS, index // INDEX_BYTES_PER_JUNCTION))
    return JUNCTION_BYTES * (new + known_junctions) + min(MAX_TABLE_BYTES, int(TABLE_SHARE * index))


@dataclass(frozen=True)
class Needs:
    index: int
    ranks: int
    """On the node."""
    has_jvms: bool = True
    has_second_pass: bool = True
    scratch: int = 0
    """What counts as memory because scratch is a tmpfs."""
    insertion: int = 0

    @property
    def beside_ranks(self) -> int:
        return self.index + self.insertion + self.scratch

    @property
    def jvm(self) -> int:
        return JVM_BYTES if self.has_jvms else 0

    @property
    def least(self) -> int:
        """With one rank at work."""
        return self.beside_ranks + (self.ranks - 1) * IDLE_RANK_BYTES + WORKING_RANK_BYTES + self.jvm

    def ample(self, is_batch: bool) -> int:
        """With this much no rank waits for memory."""
        ranks, jvms = self.ranks * WORKING_RANK_BYTES, self.ranks * self.jvm
        if is_batch:
            return self.beside_ranks + ranks + jvms
        return ranks + max(self.beside_ranks + self.jvm, self.scratch + jvms)


@dataclass(frozen=True)
class MemoryPlan:
    """Each number is of a node's first so many ranks."""

    workers: int
    jvms: int
    jvms_beside_index: int

    @classmethod
    def of(cls, needs: Needs, available: int) -> Self:
        if available < needs.least:
            tmpfs = f", {needs.scratch / GIB:.1f} GiB of it for --scratch on a tmpfs" if needs.scratch else ""
            raise MpirnaError(
                f"A node has {available / GIB:.1f} GiB of memory for this job, and the index ({needs.index / GIB:.1f} "
                f"GiB) with one working rank needs {needs.least / GIB:.1f}{tmpfs}. Ask for more memory, or build a "
                "smaller index with 'mpirna index --sparse 2'."
            )
        more_for_work, spare = WORKING_RANK_BYTES - IDLE_RANK_BYTES, available - needs.least
        # Without a second pass, JVMs serve the ranks that align.
        each = more_for_work if needs.has_second_pass else more_for_work + needs.jvm
        workers = min(needs.ranks, 1 + spare // each)
        spare -= (workers - 1) * more_for_work

        def jvms_in(room: int) -> int:
            return min(workers, 1 + room // JVM_BYTES)

        without_index = spare + needs.beside_ranks - needs.scratch
        return cls(workers, jvms_in(without_index), jvms_in(spare))

    @property
    def keeps_index(self) -> bool:
        """Between samples. Calling with few JVMs would take longer than reading the index again."""
        return 2 * self.jvms_beside_index >= self.jvms
