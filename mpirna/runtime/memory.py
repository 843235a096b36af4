"""How many of a node's ranks can work, and how many can run a JVM, in the memory that it has."""

from dataclasses import dataclass
from typing import Self

from mpirna.errors import MpirnaError

GIB = 1 << 30
IDLE_RANK_BYTES = int(0.15 * GIB)
WORKING_RANK_BYTES = int(0.7 * GIB)
"""With its aligner's own buffers."""
JVM_BYTES = int(2.4 * GIB)
"""With its heap full."""
INSERTION_SHARE = 1.1
"""Inserting junctions takes a private copy of the index, with room to grow."""
STAR_BYTES_PER_BASE, OTHER_BYTES_PER_BASE = 9.5, 2.5
SCRATCH_PER_INPUT_BYTE = 4
GZIP_RATIO = 3.5
SCRATCH_BYTES_PER_RANK = GIB
"""In `count`."""


def gib(size: float) -> str:
    return f"{size / GIB:.{1 if size >= GIB / 10 else 3}f} GiB"


def estimated_index_bytes(aligner: str, bases: int) -> int:
    return int(bases * (STAR_BYTES_PER_BASE if aligner == "star" else OTHER_BYTES_PER_BASE))


@dataclass(frozen=True)
class Needs:
    index: int
    ranks: int
    """On the node."""
    has_jvms: bool = True
    has_second_pass: bool = True
    scratch: int = 0
    """What counts as memory because scratch is a tmpfs."""

    @property
    def beside_ranks(self) -> int:
        return int(self.index * (INSERTION_SHARE if self.has_second_pass else 1)) + self.scratch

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
            return self.beside_ranks + (self.index if self.has_second_pass else 0) + ranks + jvms
        return ranks + max(self.beside_ranks + self.jvm, self.scratch + jvms)


@dataclass(frozen=True)
class MemoryPlan:
    """Each number is of a node's first so many ranks."""

    workers: int
    jvms: int
    jvms_beside_index: int
    fits_two_indexes: bool
    """Whether a first pass can run while another sample's junctions are inserted."""

    @classmethod
    def of(cls, needs: Needs, available: int, may_overlap: bool = False) -> Self:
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
        overlaps = may_overlap and spare - needs.index >= (workers // 2 - 1) * JVM_BYTES and spare >= needs.index

        def jvms_in(room: int) -> int:
            return min(workers, 1 + room // JVM_BYTES)

        without_index = spare + needs.beside_ranks - needs.scratch
        return cls(workers, jvms_in(without_index), jvms_in(spare - needs.index if overlaps else spare), overlaps)
