"""A sample's BAM files: all ranks sort and compress their parts, and one joins and indexes them."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

import numpy as np

from mpirna import __version__
from mpirna.errors import check_balance
from mpirna.formats.arrays import Ints
from mpirna.formats.bam import sorted_header
from mpirna.formats.genome import Genome
from mpirna.formats.parted_bam import header_path, part_paths, write_part
from mpirna.formats.records import Records
from mpirna.genomics.bam_parts import numbered_by_name, parts_of, plan_parts
from mpirna.genomics.duplicate_metrics import duplicate_share, metrics_text, tally
from mpirna.genomics.duplicates import flag_duplicates
from mpirna.genomics.survey import Survey
from mpirna.parallel.backlog import Steps
from mpirna.workflows.alignments import Alignments
from mpirna.workflows.job import Job
from mpirna.workflows.prepare import Duplicates, Prepared
from mpirna.workflows.routing import Route, Store, drain_records, shuffle_records
from mpirna.workflows.sample import Sample

MOST_INDEXING_THREADS = 4


def sort_marked(
    sample: Sample, alignments: Alignments, duplicates: Duplicates, genome: Genome, job: Job
) -> tuple[int, str, float]:
    """Write the parts. Returns their number, the duplicate metrics and the share of duplicates."""
    plan = plan_parts(alignments.survey.sort_keys, job.limits.part_records)
    own = tally(Records.join([]), sample.groups)

    def route(records: Records) -> tuple[Records, Ints]:
        flag_duplicates(records, duplicates.bits)
        own[:] += tally(records, sample.groups)
        return records, parts_of(records, genome, plan)

    paths = part_paths(sample.output("bam"), len(plan) + 1)
    written = sort_parts(alignments.batches.records("shuffle BAM", last_use=True), route, paths, job)
    check_balance(f"{sample.name}'s BAM file", {"records were aligned": alignments.survey.records, "written": written})
    tallies = job.world.combine(own, np.add)
    metrics = metrics_text(sample.groups, tallies, duplicates.optical, sample.name)
    return len(paths), metrics, duplicate_share(tallies)


def sort_recalibrated(
    sample: Sample, pieces: Store, prepared: Prepared, survey: Survey, genome: Genome, job: Job
) -> int:
    """Write the parts of the split and recalibrated reads. Returns their number."""
    plan = plan_parts(survey.sort_keys, job.limits.part_records)

    def route(records: Records) -> tuple[Records, Ints]:
        records = numbered_by_name(prepared.recalibrate(records.in_htsjdk_order()), survey.records)
        return records, parts_of(records, genome, plan)

    paths = part_paths(sample.output("recalibrated.bam"), len(plan) + 1)
    sort_parts(pieces.records("recalibrate", True, job.roles.runs_jvm), route, paths, job, Records.in_htsjdk_order)
    return len(paths)


def sort_parts(
    batches: Iterable[Records],
    route: Route,
    paths: Sequence[Path],
    job: Job,
    break_ties: Callable[[Records], Records] = lambda records: records,
) -> int:
    """`route` gives each record's place in `paths`. Returns the number of records."""
    parts, written = shuffle_records(job, "parts", batches, route, [1.0] * len(paths)), 0
    for part in job.tasks("sort BAM", parts.numbers):
        records = break_ties(Records.join(list(drain_records(parts, part)))).in_star_order()
        job.trace.count(len(records))
        write_part(paths[part], records.data.data)
        written += len(records)
    return sum(job.world.allgather(written))


def with_index(suffix: str, genome: Genome) -> list[str]:
    return [suffix, f"{suffix}.{'csi' if genome.needs_csi else 'bai'}"]


def join_bams(
    parts: Sequence[tuple[Sample, int]], suffix: str, genome: Genome, cores: Collection[int], job: Job
) -> Steps:
    """Each sample comes with its number of parts."""
    with job.trace.task("join BAM", parts[0][0].name, on_the_side=True), tempfile.TemporaryFile("w+") as listing:
        for sample, _ in parts:
            header = sorted_header(genome, sample.groups, [f"@PG\tID:mpirna\tPN:mpirna\tVN:{__version__}"])
            write_part(header_path(sample.output(suffix)), header)
        json.dump([[*map(sample.output, with_index(suffix, genome)), n] for sample, n in parts], listing, default=str)
        listing.seek(0)
        threads = min(MOST_INDEXING_THREADS, len(cores) or 1)
        command, log = [sys.executable, "-P", "-m", "mpirna.tools.join_process", str(threads)], job.log_of("join")
        child = job.launcher.start("Writing the BAM file", command, log, stdin=os.dup(listing.fileno()), cores=cores)
        yield child.has_finished
