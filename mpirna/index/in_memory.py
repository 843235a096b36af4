"""A STAR index in a segment that a node's ranks fill, and into which they put junctions. Stock STAR attaches to it."""

import resource
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mpirna.errors import MpirnaError
from mpirna.formats.arrays import Ints, Mask
from mpirna.formats.star.index import StarIndex
from mpirna.formats.star.segment import GENOME_AT, MARGIN, Shape
from mpirna.index import segment
from mpirna.index.insertion import LONGEST_PREFIX, MAX_JUNCTION_BYTES, Patch, room_for, settled
from mpirna.index.shared import LOAD_TASK, SharedIndex
from mpirna.parallel.crew import NodeCrew
from mpirna.runtime.job import Job
from mpirna.runtime.memory import gib
from mpirna.tools.node import shared_memory
from mpirna.tools.star import MOVES_FIRST_SUFFIX, Star

INSERT_TASK = "insert junctions"
_STRETCH_BYTES = 16 * segment.HUGE_PAGE
_INDEX_BYTES_PER_SPARE_JUNCTION = 2000
_RANK_ADDRESS_BYTES = 8 << 30
"""With the mapped genome and known sites."""


def why_not_ours(index: StarIndex, star: Star, spare_junctions: int) -> str:
    """Empty if the tests cover such an index, and this node allows its segment."""
    if star.version not in MOVES_FIRST_SUFFIX:
        return f"that is tested only with STAR {' and '.join(MOVES_FIRST_SUFFIX)}, and this is {star.version}"
    if not (shape := index.shape()):
        return "the index is not a plain genome's"
    if shape.overhang > MARGIN or shape.prefix_length > LONGEST_PREFIX:
        return f"the index has an sjdbOverhang over {MARGIN}, or a genomeSAindexNbases over {LONGEST_PREFIX}"
    if not index.has_outer_prefixes(shape):
        return "the index's genomeSAindexNbases is large for this genome"
    size, address_space = _first_size(shape, spare_junctions), resource.getrlimit(resource.RLIMIT_AS)[0]
    if not shared_memory.is_allowed(size) or 0 <= address_space < size + _RANK_ADDRESS_BYTES:
        return "a node does not allow enough shared memory, or 'ulimit -v' is low"
    return ""


def _first_size(shape: Shape, spare_junctions: int) -> int:
    return room_for(shape, min(spare_junctions, shape.end // _INDEX_BYTES_PER_SPARE_JUNCTION))


class InMemoryIndex(SharedIndex):
    """`with` gives it as its files have it, whatever junctions were put in before."""

    def __init__(self, folder: Path, star: Star, spare_junctions: int, job: Job) -> None:
        super().__init__(folder, None, star, job)
        self._files, self._moves_first_suffix = StarIndex(folder), MOVES_FIRST_SUFFIX[star.version]
        shape = job.world.node.once(self._files.shape)
        assert shape
        self._shape, self._size = shape, _first_size(shape, spare_junctions)
        self._inserted: tuple[Callable[[], Ints], Patch] | None = None

    def __enter__(self) -> Path:
        return self.enter_with(None)

    def enter_with(self, junctions: Callable[[], Ints] | None) -> Path:
        """The first rank asks for the junctions' starts, ends and strands."""
        view, job = super().__enter__(), self._job
        if self._inserted and self._inserted[0] is not junctions:
            with job.trace.task("remove junctions"):
                self._inserted[1].revert()
                job.world.node.once(lambda: self._files.link_from(view))
            self._inserted = None
        if junctions and not self._inserted:
            self._inserted = junctions, job.traced(INSERT_TASK, lambda: self._insert(junctions))()
        return view

    @property
    def _crew(self) -> NodeCrew:
        return NodeCrew(self._job.world, self._job.roles.works)

    @cached_property
    def _known(self) -> Ints:
        return self._files.junction_rows()

    def _insert(self, junctions: Callable[[], Ints]) -> Patch:
        world = self._job.world
        rows, is_new = world.once(lambda: self._settled(junctions()))
        if (size := room_for(self._shape, int(is_new.sum()))) > self._job.roles.room_for_index:
            raise MpirnaError(
                f"With {is_new.sum():,} new junctions the index takes {gib(size)}, and a node has "
                f"{gib(self._job.roles.room_for_index)} for it. Ask for more memory, or pool fewer samples."
            )
        if size > self._size:
            self._unload()
            self._job.launcher.guard_segments(self._keys)
            world.node.barrier()
            self._size = 2 * size - self._shape.end  # A segment cannot grow.
            self._load()
        for _ in self._new_stretches(size):
            pass
        patch = Patch(self._segment.memory, self._shape, rows, is_new, self._crew, self._job.limits.index_block)
        patch.apply(self._moves_first_suffix)
        world.node.once(lambda: StarIndex(self._view).describe(patch.shape, rows))
        self._job.trace.count(self._shape.end * world.is_first)
        return patch

    def _settled(self, found: Ints) -> tuple[Ints, Mask]:
        rows, is_new = settled(self._known, found, self._segment.memory[GENOME_AT - MARGIN :])
        if len(rows) - is_new.sum() != len(self._known):
            raise MpirnaError(
                f"{self.folder}: it holds a junction twice. Give each transcript a strand and rebuild it, "
                "or use --insertion star."
            )
        room = min(MAX_JUNCTION_BYTES, (1 << self._shape.strand_bit) - self._shape.bases)
        if len(rows) > (most := (room - 1) // self._shape.junction_length):
            raise MpirnaError(
                f"There are {len(rows):,} junctions, and this index can hold {most:,}. Pool fewer samples."
            )
        return rows, is_new

    def _load(self) -> None:
        size = self._size + -self._size % segment.HUGE_PAGE
        with self._job.trace.task(LOAD_TASK) as task:
            # Two STARs that start at once would both try to make the counter of its users.
            ids = self._job.world.node.once(lambda: list(map(segment.create, self._keys, (size, 1))))
            self._note_segments()
            self._segment, self._used = segment.Attached(ids[0], size), 0
            task.size = sum(map(self._read, self._new_stretches(self._shape.end)))
            self._shape.frame(self._segment.memory)

    def _new_stretches(self, end: int) -> Iterator[range]:
        """This rank's share of the memory up to there that is not yet in use, on huge pages."""
        end += -end % segment.HUGE_PAGE
        for start in self._crew.each(range(self._used, end, _STRETCH_BYTES)):
            self._segment.use_huge_pages(start, stop := min(start + _STRETCH_BYTES, end))
            yield range(start, stop)
        self._used = max(self._used, end)

    def _read(self, stretch: range) -> int:
        total = 0
        for name, header, at, size in self._shape.files():
            if (start := max(stretch.start, at)) < (stop := min(stretch.stop, at + size)):
                with (self.folder / name).open("rb") as file:
                    file.seek(header + start - at)
                    total += (count := file.readinto(self._segment.memory[start:stop].data))
                if count < stop - start:
                    raise MpirnaError(f"{self.folder / name}: the file is truncated. Copy or build the index again.")
        return total

    def _unload(self) -> None:
        super()._unload()
        self._inserted = None
        self._segment.detach()


@dataclass(frozen=True)
class PatchedIndex:
    """`with` gives the index with these junctions."""

    first: InMemoryIndex
    junctions: Callable[[], Ints]

    def __enter__(self) -> Path:
        return self.first.enter_with(self.junctions)

    def __exit__(self, error: object, *_: object) -> None:
        self.first.__exit__(error)
