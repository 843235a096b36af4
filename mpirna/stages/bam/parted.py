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
from mpirna.formats.bam.parted import FileLayout, SizeAndChecksum, write_part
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
"""A value for each part, under the file's number and the part's number within that file."""


@dataclass(frozen=True)
class PartedBam:
    """The plan of a sorted BAM file whose parts are written by different ranks."""

    sample: Sample
    destination: Destination
    suffix: str
    genome: Genome
    cuts: Ints
    """The lowest sort key of every part but the first."""

    @property
    def suffixes(self) -> list[str]:
        """The suffixes of the file and of its index."""
        return [self.suffix, f"{self.suffix}.{'csi' if self.genome.needs_csi else 'bai'}"]

    @property
    def parts(self) -> range:
        return range(len(self.cuts) + 1)

    def path_of(self, part: int) -> Path:
        return self.destination.staged(f"{self.suffix}.part{part}")

    def route(self, records: Records) -> tuple[Records, Ints]:
        """Return the records, and the number of the part to which each belongs."""
        return records, parts_of(records, self.genome, self.cuts)

    def header(self) -> bytes:
        """Return the file's header as BGZF blocks."""
        program_line = f"@PG\tID:mpirna\tPN:mpirna\tVN:{__version__}"
        return as_blocks(sorted_header(self.genome, self.sample.groups, [program_line]))


def write_bams(
    batches: Iterable[Records],
    route: Route,
    bams: Sequence[PartedBam],
    job: Job,
    break_ties: Callable[[Records], Records] = lambda records: records,
) -> int:
    """Write the files and their indexes among the staged results, and return the number of records. Collective.

    `route` gives the number of each record's part, counted through the parts of all files.
    """
    parts = [(number, part) for number, bam in enumerate(bams) for part in bam.parts]
    buckets = shuffle_records(job, "parts", batches, route, [1.0] * len(parts))
    written = 0
    seals = ByPart[SizeAndChecksum]()
    indexes = ByPart[BamIndex]()
    for bucket in each_bucket(job, "sort BAM", buckets):
        records = break_ties(records_in(buckets, bucket)).in_star_order()
        number, part = parts[bucket]
        bam = bams[number]
        job.trace.count(len(records))
        seal, offsets = write_part(bam.path_of(part), records)
        seals[number, part] = seal
        indexes[number, part] = BamIndex.of(records, end_positions(records), offsets, bam.genome)
        written += len(records)
    with job.trace.task("join BAM"):
        _join(bams, job.world.combine(seals, operator.or_), indexes, job)
    return job.world.combine(written, operator.add)


def _join(bams: Sequence[PartedBam], seals: ByPart[SizeAndChecksum], indexes: ByPart[BamIndex], job: Job) -> None:
    """Join the parts into whole files, and write the files' indexes. Collective.

    `seals` are those of all parts, and `indexes` those of this rank's. Each file has an owner on the first node.

    1. The owners make the headers and share their seals, so that every rank knows where each part goes.
    2. The owners create the files, and all ranks wait for that.
    3. Each rank copies its parts into the files, and sends their indexes to the owners.
    4. Each rank checks its parts in the files.
    5. The owners merge the indexes and write them.
    """
    world = job.world
    owners = world.nodes[0][: len(bams)]
    owned_files = [number for number in range(len(bams)) if owners[number % len(owners)] == world.rank]
    headers = {number: bams[number].header() for number in owned_files}
    header_seals = world.combine(
        {number: SizeAndChecksum.of(header) for number, header in headers.items()}, operator.or_
    )
    layouts = []
    for number, bam in enumerate(bams):
        part_seals = [seals[number, part] for part in bam.parts]
        layouts.append(FileLayout(bam.destination.staged(bam.suffix), header_seals[number], part_seals))

    for number in owned_files:
        layouts[number].create(headers[number])
    world.barrier()

    for number, part in indexes:
        layouts[number].copy_part(part, bams[number].path_of(part))
    gathered = ByPart[BamIndex]()
    for owner_number, owner in enumerate(owners):
        for_owner = {
            (number, part): index for (number, part), index in indexes.items() if number % len(owners) == owner_number
        }
        for from_rank in world.gather(for_owner, owner):
            gathered |= from_rank

    for number, part in indexes:
        layouts[number].check(part)

    for number in owned_files:
        bam = bams[number]
        index = BamIndex.merged([gathered[number, part] for part in bam.parts], layouts[number].offsets)
        index_suffix = bam.suffixes[1]
        index.write(bam.destination.staged(index_suffix), bam.genome)
    for bam, layout in zip(bams, layouts, strict=True):
        bam.destination.checksums[bam.suffix] = layout.checksum
