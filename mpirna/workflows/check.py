"""Before any work: find the tools, and check the files, memory and scratch of a `call` run."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mpirna.errors import MpirnaError, Problems
from mpirna.formats.genome import Genome
from mpirna.formats.known_sites import KnownSites, read_known_sites
from mpirna.formats.sample_sheet import LaneEntry, SampleEntry
from mpirna.formats.star_index import StarIndex
from mpirna.genomics.selection import choose_selection
from mpirna.tools.star import Star
from mpirna.workflows.align import TwoPassAligner
from mpirna.workflows.calling import Caller
from mpirna.workflows.intake import Intake, check_inputs
from mpirna.workflows.job import Job
from mpirna.workflows.options import CallOptions
from mpirna.workflows.programs import make_tool, start_gatk, warn_of_binding
from mpirna.workflows.reference import find_index, load_reference
from mpirna.workflows.sample import Sample

GZIP_RATIO = 3.5


@dataclass(frozen=True)
class Pipeline:
    aligner: TwoPassAligner
    caller: Caller
    known_sites: Callable[[], KnownSites | None]
    """Waits for the known sites, which are read while the first pass runs."""
    versions: dict[str, str]


def input_files(options: CallOptions) -> list[Path]:
    return [*options.reference_files(), *options.reads, *(options.known_sites or [])]


def check_sample(options: CallOptions, staging: Path, job: Job) -> Sample:
    problems, entry = Problems(), SampleEntry(options.sample, [LaneEntry(tuple(options.reads))])
    check_inputs(input_files(options), options.preprocess, problems)
    problems.raise_any()
    sample = job.world.once(lambda: Sample.inspect(entry, 0, options.quality_offset, staging))
    if sample.lanes[0].is_empty:
        raise MpirnaError(f"{options.reads[0]}: the file holds no reads. Check the step that made it.")
    if sample.lanes[0].quality_offset == 64:
        job.progress.say("The qualities are Phred+64, and are converted to Phred+33")
    return sample


def check_pipeline(options: CallOptions, job: Job) -> Pipeline:
    star: Star = make_tool("aligner", "star", options, job)
    reference = load_reference(options, job)
    genome = reference.genome
    gatk, versions = start_gatk(options, genome, job)
    warn_of_binding(options.threads_per_rank, job)
    known_sites = _start_known_sites(options, genome, job)
    if not options.index:
        known_sites()  # A build is long, and a bad file should not wait for it.
    index = StarIndex(find_index(options, reference, star, job))
    job.world.node.once(lambda: _check_scratch(options, index, job))
    selection = choose_selection(str(options.calling), bool(options.haplotypecaller_args))
    return Pipeline(
        TwoPassAligner(star, index, genome, Intake(job, options.preprocess), options.chunk_reads, job),
        Caller(gatk, genome, selection, options.haplotypecaller_args, job),
        known_sites,
        {"STAR": star.version, **versions},
    )


def _start_known_sites(options: CallOptions, genome: Genome, job: Job) -> Callable[[], KnownSites | None]:
    if not (vcfs := options.known_sites):
        job.progress.say("No --known-sites, so base qualities are not recalibrated (BQSR is skipped)")
        return lambda: None
    node, store = job.world.node, job.node_scratch / "known-sites"
    reading = job.world.alarms.in_background(lambda: read_known_sites(vcfs, genome, store) if node.is_first else [])

    def wait() -> KnownSites:
        node.wait_until(reading.done)
        while reading.result():
            job.progress.warn(reading.result().pop(0))
        node.barrier()
        return KnownSites.open(store)

    return wait


def _check_scratch(options: CallOptions, index: StarIndex, job: Job) -> None:
    """Refuses only a clear shortage: the second index must fit beside this node's share of the kept reads."""
    kept_reads = sum(path.stat().st_size for path in options.reads) / GZIP_RATIO / len(job.world.nodes)
    needed, free = index.memory_bytes + kept_reads, shutil.disk_usage(job.node_scratch).free
    if free < needed:
        raise MpirnaError(
            f"{job.node_scratch.parent}: {free / 2**30:.1f} GiB are free, but scratch needs at least "
            f"{needed / 2**30:.1f} GiB. Choose another --scratch."
        )
