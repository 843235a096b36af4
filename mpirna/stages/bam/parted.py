"""The one way to write BAM files: a shuffle by region, parts that are sorted and compressed apart, and a join."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mpirna import __version__
from mpirna.formats.arrays import Ints
from mpirna.formats.bam import sorted_header
from mpirna.formats.bam.parted import header_path, part_paths, write_part
from mpirna.formats.genome import Genome
from mpirna.formats.records import Records
from mpirna.genomics.bam_parts import parts_of
from mpirna.inputs.sample import Sample
from mpirna.parallel.backlog import Waits
from mpirna.results.checkpoints import Place
from mpirna.runtime.batches import Route, each_bucket, records_in, shuffle_records
from mpirna.runtime.job import Job

MOST_INDEXING_THREADS = 4


@dataclass(frozen=True)
class PartedBam:
    sample: Sample
    place: Place
    suffix: str
    genome: Genome
    cuts: Ints
    """The lowest sort key of every part but the first."""

    @property
    def suffixes(self) -> list[str]:
        """Of the file and of its index."""
        return [self.suffix, f"{self.suffix}.{'csi' if self.genome.needs_csi else 'bai'}"]

    @property
    def parts(self) -> list[Path]:
        return part_paths(self.place.staged(self.suffix), len(self.cuts) + 1)

    def route(self, records: Records) -> tuple[Records, Ints]:
        return records, parts_of(records, self.genome, self.cuts)


def write_parts(
    batches: Iterable[Records],
    route: Route,
    paths: Sequence[Path],
    job: Job,
    break_ties: Callable[[Records], Records] = lambda records: records,
) -> int:
    """`route` gives each record's place in `paths`. Returns the number of records. Collective."""
    parts, written = shuffle_records(job, "parts", batches, route, [1.0] * len(paths)), 0
    for part in each_bucket(job, "sort BAM", parts):
        records = break_ties(records_in(parts, part)).in_star_order()
        job.trace.count(len(records))
        write_part(paths[part], records.data.data)
        written += len(records)
    return sum(job.world.allgather(written))


def join(bams: Sequence[PartedBam], cores: Collection[int], job: Job) -> Waits:
    """On one rank: leave the files and their indexes among the staged results."""
    with job.trace.task("join BAM", bams[0].sample.name, on_the_side=True), tempfile.TemporaryFile("w+") as listing:
        for bam in bams:
            header = sorted_header(bam.genome, bam.sample.groups, [f"@PG\tID:mpirna\tPN:mpirna\tVN:{__version__}"])
            write_part(header_path(bam.place.staged(bam.suffix)), header)
        json.dump([[*map(bam.place.staged, bam.suffixes), len(bam.parts)] for bam in bams], listing, default=str)
        listing.seek(0)
        threads = min(MOST_INDEXING_THREADS, len(cores) or 1)
        command, log = [sys.executable, "-P", "-m", "mpirna.tools.join_process", str(threads)], job.log_of("join")
        child = job.launcher.start("Writing the BAM file", command, log, stdin=os.dup(listing.fileno()), cores=cores)
        yield child.has_finished
