"""A STAR index in a segment that a node's ranks fill, and into which they put junctions. Stock STAR attaches to it."""

import resource
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from mpirna.errors import MpirnaError
from mpirna.formats.arrays import Ints, Mask
from mpirna.formats.star.index import StarIndex
from mpirna.formats.star.segment import GENOME_AT, MARGIN, Shape
from mpirna.index import segment
from mpirna.index.insertion import LONGEST_PREFIX, MAX_JUNCTION_BYTES, Patch, merge_junctions, room_for
from mpirna.index.shared import LOAD_TASK, SharedIndex
from mpirna.parallel.crew import NodeCrew
from mpirna.runtime.job import Job
from mpirna.runtime.memory import gib
from mpirna.tools.node import shared_memory
from mpirna.tools.star import MOVES_FIRST_SUFFIX, Star

INSERT_TASK = "insert junctions"
_STRETCH_BYTES = 16 * segment.HUGE_PAGE
"""The amount of memory that a rank fills at a time."""
_INDEX_BYTES_PER_SPARE_JUNCTION = 2000
"""At first a segment has room for at most one more junction for each so many bytes of the index."""
_RANK_ADDRESS_BYTES = 8 << 30
"""The address space that a rank needs beside the index, with the mapped genome and known sites."""


def why_cannot_insert(index: StarIndex, star: Star, spare_junctions: int) -> str:
    """Return the reason why mpirna cannot insert junctions into this index itself.

    It is empty if the tests cover such an index, and this node allows its segment.
    """
    if star.version not in MOVES_FIRST_SUFFIX:
        return f"that is tested only with STAR {' and '.join(MOVES_FIRST_SUFFIX)}, and this is {star.version}"
    shape = index.shape()
    if not shape:
        return "the index is not a plain genome's"
    if shape.overhang > MARGIN or shape.prefix_length > LONGEST_PREFIX:
        return f"the index has an sjdbOverhang over {MARGIN}, or a genomeSAindexNbases over {LONGEST_PREFIX}"
    if not index.has_outer_prefixes(shape):
        return "the index's genomeSAindexNbases is large for this genome"
    size = _first_size(shape, spare_junctions)
    # The limit is negative if there is none.
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if not shared_memory.is_allowed(size) or 0 <= address_space < size + _RANK_ADDRESS_BYTES:
        return "a node does not allow enough shared memory, or 'ulimit -v' is low"
    return ""


def _first_size(shape: Shape, spare_junctions: int) -> int:
    """Return the size of the segment when the index is first loaded, which leaves room for some junctions."""
    return room_for(shape, min(spare_junctions, shape.end // _INDEX_BYTES_PER_SPARE_JUNCTION))


class _Insertion(NamedTuple):
    """The patch that is in the index, and the function that gave its junctions."""

    junctions: Callable[[], Ints]
    patch: Patch


class InMemoryIndex(SharedIndex):
    """A STAR index that the ranks load themselves, so that they can insert junctions where it lies.

    A `with` block gives the index as its files have it, whatever junctions were put in before.
    """

    def __init__(self, folder: Path, star: Star, spare_junctions: int, job: Job) -> None:
        super().__init__(folder, None, star, job)
        self._files = StarIndex(folder)
        self._moves_first_suffix = MOVES_FIRST_SUFFIX[star.version]
        shape = job.world.node.once(self._files.shape)
        assert shape
        self._shape = shape
        self._size = _first_size(shape, spare_junctions)
        self._inserted: _Insertion | None = None

    def __enter__(self) -> Path:
        return self.enter_with(None)

    def enter_with(self, junctions: Callable[[], Ints] | None) -> Path:
        """Enter a block in which the index has these junctions and no other inserted ones, and return its folder.

        Only the first rank calls `junctions`, which gives their starts, ends and strands.
        """
        view = super().__enter__()
        job = self._job
        if self._inserted and self._inserted.junctions is not junctions:
            with job.trace.task("remove junctions"):
                self._inserted.patch.revert()
                job.world.node.once(lambda: self._files.link_into(view))
            self._inserted = None
        if junctions and not self._inserted:
            patch = job.traced(INSERT_TASK, lambda: self._insert(junctions))()
            self._inserted = _Insertion(junctions, patch)
        return view

    @property
    def _crew(self) -> NodeCrew:
        return NodeCrew(self._job.world, self._job.roles.works)

    @cached_property
    def _known_junctions(self) -> Ints:
        """The junctions that the index's files have."""
        return self._files.junction_rows()

    def _insert(self, junctions: Callable[[], Ints]) -> Patch:
        """Insert the junctions into every node's copy of the index, and return the patch.

        1. The first rank merges them with the index's junctions, and sends the list to all ranks.
        2. If the segment has no room for the patch, each node loads the index into a larger one.
        3. The ranks make the patch and apply it together.
        4. One rank of each node describes the patched index in the folder that STAR reads.
        """
        world = self._job.world
        rows, is_new = world.once(lambda: self._merged_junctions(junctions()))
        size = room_for(self._shape, int(is_new.sum()))
        if size > self._job.roles.room_for_index:
            raise MpirnaError(
                f"With {is_new.sum():,} new junctions the index takes {gib(size)}, and a node has "
                f"{gib(self._job.roles.room_for_index)} for it. Ask for more memory, or pool fewer samples."
            )
        if size > self._size:
            self._unload()
            self._job.launcher.guard_segments(self._keys)
            world.node.barrier()
            # A segment cannot grow, so the next one gets twice the room that this patch needs.
            self._size = 2 * size - self._shape.end
            self._load()
        # Going through the stretches puts the patch's memory on huge pages.
        for _ in self._new_stretches(size):
            pass
        patch = Patch(self._segment.memory, self._shape, rows, is_new, self._crew, self._job.limits.index_block)
        patch.apply(self._moves_first_suffix)
        world.node.once(lambda: StarIndex(self._view).describe(patch.shape, rows))
        self._job.trace.count(self._shape.end if world.is_first else 0)
        return patch

    def _merged_junctions(self, found: Ints) -> tuple[Ints, Mask]:
        """Return the index's junctions together with those `found`, and which are new. Refuse too many."""
        rows, is_new = merge_junctions(self._known_junctions, found, self._segment.memory[GENOME_AT - MARGIN :])
        if len(rows) - is_new.sum() != len(self._known_junctions):
            raise MpirnaError(
                f"{self.folder}: it holds a junction twice. Give each transcript a strand and rebuild it, "
                "or use --insertion star."
            )
        room = min(MAX_JUNCTION_BYTES, (1 << self._shape.strand_bit) - self._shape.bases)
        max_junctions = (room - 1) // self._shape.junction_length
        if len(rows) > max_junctions:
            raise MpirnaError(
                f"There are {len(rows):,} junctions, and this index can hold {max_junctions:,}. Pool fewer samples."
            )
        return rows, is_new

    def _load(self) -> None:
        """Create the segment, and let the node's ranks read the index's files into it together."""
        size = segment.whole_huge_pages(self._size)
        with self._job.trace.task(LOAD_TASK) as task:
            # The second segment counts the index's users. Two STARs that start at once would both try to make it.
            sizes = (size, 1)
            ids = self._job.world.node.once(lambda: list(map(segment.create, self._keys, sizes)))
            self._note_segments()
            self._segment = segment.Attached(ids[0], size)
            self._used_bytes = 0
            task.size = sum(map(self._read, self._new_stretches(self._shape.end)))
            self._shape.frame(self._segment.memory)

    def _new_stretches(self, end: int) -> Iterator[range]:
        """Yield this rank's share of the memory before `end` that is not yet in use, once it is on huge pages."""
        end = segment.whole_huge_pages(end)
        for start in self._crew.each(range(self._used_bytes, end, _STRETCH_BYTES)):
            stop = min(start + _STRETCH_BYTES, end)
            self._segment.use_huge_pages(start, stop)
            yield range(start, stop)
        self._used_bytes = max(self._used_bytes, end)

    def _read(self, stretch: range) -> int:
        """Fill this stretch of the segment from the index's files, and return the number of bytes read."""
        total = 0
        for name, header_bytes, array_start, array_bytes in self._shape.files():
            start = max(stretch.start, array_start)
            stop = min(stretch.stop, array_start + array_bytes)
            if start >= stop:
                continue
            with (self.folder / name).open("rb") as file:
                file.seek(header_bytes + start - array_start)
                count = file.readinto(self._segment.memory[start:stop].data)
            if count < stop - start:
                raise MpirnaError(f"{self.folder / name}: the file is truncated. Copy or build the index again.")
            total += count
        return total

    def _unload(self) -> None:
        super()._unload()
        self._inserted = None
        self._segment.detach()


@dataclass(frozen=True)
class PatchedIndex:
    """The first pass's index with more junctions. A `with` block gives the folder by which STAR finds it."""

    first: InMemoryIndex
    junctions: Callable[[], Ints]

    def __enter__(self) -> Path:
        return self.first.enter_with(self.junctions)

    def __exit__(self, error: object, *_: object) -> None:
        self.first.__exit__(error)
