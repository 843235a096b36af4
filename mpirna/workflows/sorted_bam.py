"""The sample's BAM: all ranks sort and compress its parts, and one joins and indexes them."""

import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from mpirna import __version__
from mpirna.formats.arrays import Ints
from mpirna.formats.bam import END_OF_FILE, index_bam, sorted_header, write_blocks
from mpirna.formats.genome import Genome
from mpirna.formats.records import Records
from mpirna.genomics.bam_parts import parts_of, plan_parts
from mpirna.genomics.duplicate_metrics import metrics_text, tally
from mpirna.genomics.duplicates import flag_duplicates
from mpirna.workflows.align import Alignments
from mpirna.workflows.job import Job
from mpirna.workflows.prepare import Duplicates
from mpirna.workflows.routing import Route, drain_records, shuffle_records
from mpirna.workflows.sample import Sample

COMPRESSION_LEVEL = 2
MOST_INDEXING_THREADS = 4


def write_bam_parts(
    sample: Sample, alignments: Alignments, duplicates: Duplicates, genome: Genome, job: Job
) -> Callable[[], None]:
    """Write the parts and the duplicate metrics. Returns the step, for one rank, that finishes the BAM."""
    plan = plan_parts(alignments.survey.sort_keys, job.limits.part_records)
    paths = part_paths(sample, plan)
    tallies = tally(Records.join([]), sample.groups)

    def route(records: Records) -> tuple[Records, Ints]:
        flag_duplicates(records, duplicates.bits)
        tallies[:] += tally(records, sample.groups)
        return records, parts_of(records, genome, plan)

    sort_parts(alignments.batches.records("shuffle BAM", last_use=True), route, paths, job)
    metrics = metrics_text(sample.groups, job.world.combine(tallies, np.add), duplicates.optical, sample.name)

    def finish() -> None:
        sample.output("duplicates.txt").write_text(metrics)
        join_parts(sample, paths, genome)

    return job.traced("join BAM", finish)


def part_paths(sample: Sample, plan: Ints) -> list[Path]:
    return [sample.output(f"part{number}") for number in range(len(plan) + 1)]


def sort_parts(batches: Iterable[Records], route: Route, paths: Sequence[Path], job: Job) -> None:
    """`route` gives each record's place in `paths`."""
    parts = shuffle_records(job, "parts", batches, route, [1.0] * len(paths))
    for part in job.tasks("sort BAM", parts.numbers):
        records = Records.join(list(drain_records(parts, part))).in_star_order()
        job.trace.count(len(records))
        with paths[part].open("wb") as out:
            write_blocks(out, records.data.data, COMPRESSION_LEVEL)


def join_parts(sample: Sample, paths: Sequence[Path], genome: Genome) -> None:
    with sample.output("bam").open("wb") as out:
        write_blocks(out, sorted_header(genome, sample.groups, [f"@PG\tID:mpirna\tPN:mpirna\tVN:{__version__}"]))
        for path in paths:
            with path.open("rb") as blocks:
                shutil.copyfileobj(blocks, out)
            path.unlink()
        out.write(END_OF_FILE)
    threads = min(MOST_INDEXING_THREADS, len(os.sched_getaffinity(0)))
    index_bam(sample.output("bam"), sample.output("bam.csi" if genome.needs_csi else "bam.bai"), threads)
