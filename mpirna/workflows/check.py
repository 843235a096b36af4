"""Before any work: find the tools, and check the files, memory and scratch of a `call` run."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mpirna.errors import MpirnaError
from mpirna.formats.files import open_input
from mpirna.formats.genome import Genome
from mpirna.formats.known_sites import KnownSites, read_known_sites
from mpirna.formats.star_index import StarIndex
from mpirna.genomics.selection import choose_selection
from mpirna.tools.gatk import Gatk
from mpirna.tools.gatk_program import GatkProgram
from mpirna.tools.jvm import Jvm
from mpirna.tools.star import Star, StarProgram
from mpirna.workflows.align import Aligner
from mpirna.workflows.calling import Caller
from mpirna.workflows.job import Job
from mpirna.workflows.options import CallOptions
from mpirna.workflows.reference import cached_index, check_memory, load_genome
from mpirna.workflows.sample import Sample

GZIP_RATIO = 3.5


@dataclass(frozen=True)
class Pipeline:
    aligner: Aligner
    caller: Caller
    known_sites: Callable[[], KnownSites | None]
    """Waits for the known sites, which are read while the first pass runs."""
    versions: dict[str, str]


def input_files(options: CallOptions) -> list[Path]:
    return [options.genome, *filter(None, [options.gtf]), *options.reads, *(options.known_sites or [])]


def check_sample(options: CallOptions, staging: Path, job: Job) -> Sample:
    sample = job.world.once(lambda: Sample.from_files(options.sample, options.reads, options.quality_offset, staging))
    for path in input_files(options):
        with open_input(path):
            pass
    if sample.lanes[0].quality_offset == 64:
        job.progress.say("The qualities are Phred+64, and are converted to Phred+33")
    return sample


def check_pipeline(options: CallOptions, job: Job) -> Pipeline:
    node, launcher, threads = job.world.node, job.launcher, options.threads_per_rank
    star_program = node.once(lambda: StarProgram.find(options.star, launcher))
    gatk_program = node.once(lambda: GatkProgram.find(options.gatk, options.java, launcher))
    if not gatk_program.java:
        job.progress.warn(
            f"{gatk_program.path} is a wrapper that hides its jar, so GATK starts anew for every task. "
            "Name the jar with --gatk to save that time."
        )
    if threads > (cores := len(os.sched_getaffinity(0))):
        job.progress.warn(f"{threads} threads share {cores} core(s) in a rank. Start mpirun with --bind-to none.")
    star = Star(star_program, launcher, job.node_scratch, job.rank_scratch / "star.log", options.star_args)
    genome = load_genome(options.genome, options.gtf, job)
    known_sites = _start_known_sites(options, genome, job)
    if not options.index:
        known_sites()  # A build is long, and a bad file should not wait for it.
    folder = options.index or cached_index(genome, options.gtf, options.index_cache or options.out / "index", star, job)
    index = StarIndex.checked(folder, genome, star_program.index_version)
    if options.gtf and not index.junction_count and options.index:
        job.progress.warn(f"{folder} was built without an annotation, so --gtf has no effect.")
    check_memory(index)
    node.once(lambda: _check_scratch(options, index, job))

    gatk = Gatk(
        Jvm(gatk_program, launcher, job.rank_scratch, job.rank_scratch / "gatk.log", threads),
        genome.fasta,
        threads,
    )
    selection = choose_selection(str(options.calling), bool(options.haplotypecaller_args))
    versions = {"STAR": star_program.version, "GATK": gatk_program.version}
    return Pipeline(
        Aligner(star, index, genome, threads, options.chunk_reads, job),
        Caller(gatk, genome, selection, options.haplotypecaller_args, job),
        known_sites,
        versions | ({"Java": gatk_program.java.version} if gatk_program.java else {}),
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
