"""A sample's BAM files: all ranks sort and compress their parts, and one joins and indexes them."""

import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from mpirna import __version__
from mpirna.formats.arrays import Ints
from mpirna.formats.bam import part_paths, sorted_header, write_blocks
from mpirna.formats.genome import Genome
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

COMPRESSION_LEVEL = 2
MOST_INDEXING_THREADS = 4


def sort_marked(
    sample: Sample, alignments: Alignments, duplicates: Duplicates, genome: Genome, job: Job
) -> tuple[int, float]:
    """Write the parts and the duplicate metrics. Returns the number of parts, and the share of duplicates."""
    plan = plan_parts(alignments.survey.sort_keys, job.limits.part_records)
    own = tally(Records.join([]), sample.groups)

    def route(records: Records) -> tuple[Records, Ints]:
        flag_duplicates(records, duplicates.bits)
        own[:] += tally(records, sample.groups)
        return records, parts_of(records, genome, plan)

    paths = part_paths(sample.output("bam"), len(plan) + 1)
    sort_parts(alignments.batches.records("shuffle BAM", last_use=True), route, paths, job)
    tallies = job.world.combine(own, np.add)
    metrics = metrics_text(sample.groups, tallies, duplicates.optical, sample.name)
    job.world.once(lambda: sample.output("duplicates.txt").write_text(metrics))
    return len(paths), duplicate_share(tallies)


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
) -> None:
    """`route` gives each record's place in `paths`."""
    parts = shuffle_records(job, "parts", batches, route, [1.0] * len(paths))
    for part in job.tasks("sort BAM", parts.numbers):
        records = break_ties(Records.join(list(drain_records(parts, part)))).in_star_order()
        job.trace.count(len(records))
        with paths[part].open("wb") as out:
            write_blocks(out, records.data.data, COMPRESSION_LEVEL)
    job.world.barrier()


def start_bam(sample: Sample, suffix: str, genome: Genome) -> tuple[Path, Path]:
    """Write the header. Returns the paths of the file and of its index."""
    with sample.output(suffix).open("wb") as out:
        write_blocks(out, sorted_header(genome, sample.groups, [f"@PG\tID:mpirna\tPN:mpirna\tVN:{__version__}"]))
    return sample.output(suffix), sample.output(f"{suffix}.{'csi' if genome.needs_csi else 'bai'}")


def join_on_the_side(sample: Sample, suffix: str, parts: int, genome: Genome, job: Job) -> Steps:
    with job.trace.task("join BAM", sample.name, on_the_side=True):
        cores = job.world.node.cores
        command: list[str | Path] = [
            sys.executable,
            "-P",
            "-m",
            "mpirna.tools.join_process",
            *start_bam(sample, suffix, genome),
        ]
        command += [str(parts), str(min(MOST_INDEXING_THREADS, len(cores)))]
        yield job.launcher.start("Writing the BAM file", command, job.log_of("join"), cores=cores).has_finished
