"""What both prepare engines take and give."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from mpirna.formats.arrays import Bytes, Ints
from mpirna.formats.bam import ReadGroup
from mpirna.formats.genome import Genome
from mpirna.formats.known_sites import KnownSites
from mpirna.formats.records import Records
from mpirna.genomics.duplicates import libraries_of
from mpirna.parallel.shuffle import Buckets
from mpirna.parallel.world import World
from mpirna.workflows.alignments import Alignments

SendToShards = Callable[[Iterable[Records]], Buckets]


@dataclass(frozen=True)
class Unprepared:
    alignments: Alignments
    groups: list[ReadGroup]
    genome: Genome
    known_sites: KnownSites | None
    report: str | None = None
    """The recalibration table of an earlier run, in place of `known_sites`."""
    is_marked: bool = False
    """Whether the alignments are an earlier run's BAM, whose duplicates still hold."""


@dataclass(frozen=True)
class Duplicates:
    bits: Bytes
    """Bit t says that template t is a duplicate."""
    optical: Ints
    """Optical duplicate pairs per library."""

    @classmethod
    def none_of(cls, sample: Unprepared) -> "Duplicates":
        bits = np.zeros(sample.alignments.survey.templates // 8 + 1, np.uint8)
        return cls(bits, np.zeros(len(libraries_of(sample.groups)), np.int64))

    def add(self, templates: Ints, optical: Ints) -> None:
        np.bitwise_or.at(self.bits, templates >> 3, (1 << (templates & 7)).astype(np.uint8))
        self.optical[:] += optical

    def of_all_ranks(self, world: World) -> "Duplicates":
        return world.combine(self, lambda a, b: Duplicates(a.bits | b.bits, a.optical + b.optical))


@dataclass(frozen=True)
class Prepared:
    duplicates: Duplicates
    shards: Buckets
    """The split reads, not yet recalibrated."""
    report: str | None = None
    """The sample's one recalibration table."""
    recalibrate: Callable[[Records], Records] = lambda records: records
