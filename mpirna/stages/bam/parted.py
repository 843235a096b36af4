"""The one way to write BAM files: a shuffle by region, and parts that are sorted, indexed and placed apart."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from mpirna import __version__
from mpirna.formats.arrays import Ints
from mpirna.formats.bam import as_blocks, sorted_header
from mpirna.formats.bam.index import BamIndex
from mpirna.formats.bam.parted import FileLayout, Seal, write_part
from mpirna.formats.genome import Genome
from mpirna.formats.records import Records
from mpirna.genomics.alignments import end_positions
from mpirna.genomics.bam_parts import parts_of
from mpirna.inputs.sample import Sample
from mpirna.results.checkpoints import Destination
from mpirna.runtime.batches import Route, each_bucket, records_in, shuffle_records
from mpirna.runtime.job import Job

T = TypeVar("T")
ByPart = dict[tuple[int, int], T]
"""By their file's number and their own."""


@dataclass(frozen=True)
class PartedBam:
    sample: Sample
    destination: Destination
    suffix: str
    genome: Genome
    cuts: Ints
    """The lowest sort key of every part but the first."""

    @property
    def suffixes(self) -> list[str]:
        """Of the file and of its index."""
        return [self.suffix, f"{self.suffix}.{'csi' if self.genome.needs_csi else 'bai'}"]

    @property
    def parts(self) -> range:
        return range(len(self.cuts) + 1)

    def path_of(self, part: int) -> Path:
        return self.destination.staged(f"{self.suffix}.part{part}")

    def route(self, records: Records) -> tuple[Records, Ints]:
        return records, parts_of(records, self.genome, self.cuts)

    def header(self) -> bytes:
        return as_blocks(
            sorted_header(self.genome, self.sample.groups, [f"@PG\tID:mpirna\tPN:mpirna\tVN:{__version__}"])
        )


def write_bams(
    batches: Iterable[Records],
    route: Route,
    bams: Sequence[PartedBam],
    job: Job,
    break_ties: Callable[[Records], Records] = lambda records: records,
) -> int:
    """Leave them and their indexes among the staged results, and return the number of records. Collective.

    `route` gives each record's place among all files' parts.
    """
    parts = [(number, part) for number, bam in enumerate(bams) for part in bam.parts]
    buckets, written = shuffle_records(job, "parts", batches, route, [1.0] * len(parts)), 0
    seals, indexes = ByPart[Seal](), ByPart[BamIndex]()
    for bucket in each_bucket(job, "sort BAM", buckets):
        records, (number, part) = break_ties(records_in(buckets, bucket)).in_star_order(), parts[bucket]
        job.trace.count(len(records))
        seals[number, part], offsets = write_part(bams[number].path_of(part), records)
        indexes[number, part] = BamIndex.of(records, end_positions(records), offsets, bams[number].genome)
        written += len(records)
    with job.trace.task("join BAM"):
        _join(bams, job.world.combine(seals, operator.or_), indexes, job)
    return job.world.combine(written, operator.add)


def _join(bams: Sequence[PartedBam], seals: ByPart[Seal], indexes: ByPart[BamIndex], job: Job) -> None:
    """`indexes` are those of this rank's parts. The first node's ranks share what is done once for each file."""
    world, keepers = job.world, job.world.nodes[0][: len(bams)]
    kept = [number for number in range(len(bams)) if keepers[number % len(keepers)] == world.rank]
    headers = {number: bams[number].header() for number in kept}
    header_seals = world.combine({number: Seal.of(header) for number, header in headers.items()}, operator.or_)
    layouts = [
        FileLayout(
            bam.destination.staged(bam.suffix), header_seals[number], [seals[number, part] for part in bam.parts]
        )
        for number, bam in enumerate(bams)
    ]
    for number in kept:
        layouts[number].create(headers[number])
    world.barrier()
    for number, part in indexes:
        layouts[number].place(part, bams[number].path_of(part))
    gathered = ByPart[BamIndex]()
    for place, keeper in enumerate(keepers):
        for own in world.gather({key: own for key, own in indexes.items() if key[0] % len(keepers) == place}, keeper):
            gathered |= own
    for number, part in indexes:
        layouts[number].check(part)
    for number in kept:
        bam = bams[number]
        index = BamIndex.merged([gathered[number, part] for part in bam.parts], layouts[number].offsets)
        index.write(bam.destination.staged(bam.suffixes[1]), bam.genome)
    for bam, layout in zip(bams, layouts, strict=True):
        bam.destination.checksums[bam.suffix] = layout.checksum
