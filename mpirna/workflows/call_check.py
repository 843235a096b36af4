"""Before any work: find the tools, and check the files, memory and scratch of a `call` run."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from mpirna.errors import MpirnaError, Problems
from mpirna.formats.genome import Genome
from mpirna.formats.known_sites import KnownSites
from mpirna.formats.sample_sheet import SampleEntry
from mpirna.formats.star_index import StarIndex
from mpirna.genomics.genes import Genes
from mpirna.genomics.reference_blocks import Stitcher
from mpirna.genomics.selection import Selection, choose_selection
from mpirna.tools.gatk import Gatk
from mpirna.tools.star import Star
from mpirna.workflows.align import TwoPassAligner
from mpirna.workflows.alignments import AlignmentKeeper
from mpirna.workflows.call_checkpoints import Checkpoints
from mpirna.workflows.call_counts import FragmentCounter
from mpirna.workflows.call_options import CallOptions
from mpirna.workflows.call_settings import checkpoints_of
from mpirna.workflows.calling import Caller
from mpirna.workflows.entries import check_script, read_entries
from mpirna.workflows.gathering import Gatherer
from mpirna.workflows.importing import Importer
from mpirna.workflows.job import Job
from mpirna.workflows.memory import GZIP_RATIO, SCRATCH_PER_INPUT_BYTE, Needs
from mpirna.workflows.output_folder import OutputFolder
from mpirna.workflows.programs import make_tool, start_gatk, try_gatk, warn_of_binding
from mpirna.workflows.reference import find_index, index_bytes, load_reference
from mpirna.workflows.sites import editing_sites, indexed_dbsnp, requested_sites, start_known_sites
from mpirna.workflows.sources import StarSource
from mpirna.workflows.stages import ALIGNMENT
from mpirna.workflows.study import Study, inspect_study
from mpirna.workflows.warm_up import WarmUp


@dataclass(frozen=True)
class Pipeline:
    """A part is None if the run has no use for it."""

    genome: Genome
    importer: Importer
    star: StarSource | None
    keeper: Callable[[], AlignmentKeeper]
    engine: Gatk | None
    """The stock tools, if they prepare the reads."""
    known_sites: Callable[[], KnownSites | None]
    counter: FragmentCounter | None
    caller: Caller | None
    gatherer: Gatherer | None
    checkpoints: Checkpoints
    versions: dict[str, str]

    @property
    def index(self) -> Path | None:
        return self.star.aligner.index.folder if self.star else None


def check_cohort(options: CallOptions, out: OutputFolder, job: Job) -> Study:
    def read_inputs() -> tuple[list[SampleEntry], Genes]:
        problems, genes = Problems(), Genes()
        entries = read_entries(options, problems, takes_pipes=not options.dry_run)
        check_script("--region-step", options.region_step, problems)
        if options.counts and options.gtf and options.gtf.is_file():
            with problems.noting():
                counter = make_tool("counter", "featurecounts", options, job)
                genes = Genes.read(options.gtf, counter.feature_types, counter.attribute)
        problems.raise_any()
        return entries, genes

    study = inspect_study(*job.world.once(job.traced("check", read_inputs)), options, out.staging, job)
    for warning in study.genes.warnings:
        job.progress.warn(warning)
    empty = (sample for sample in study.samples.values() if sample.is_empty)
    study.fail_all({s.number: f"{s.first_file}: the file holds no reads. Check the step that made it." for s in empty})
    if old := [number for number, sample in study.samples.items() if sample.quality_offset == 64]:
        job.progress.say(f"{study.names_of(old)}: the qualities are Phred+64, and are converted to Phred+33")
    return study


def check_pipeline(options: CallOptions, study: Study, out: OutputFolder, job: Job) -> Pipeline:
    has_fastq = any(sample.lanes for sample in study.samples.values())
    star = make_tool("aligner", "star", options, job) if has_fastq else None
    reference = load_reference(options, job)
    genome, versions = reference.genome, {"STAR": star.version} if star else {}
    importer = Importer(study, genome, options, options.counts, job)
    selection = choose_selection(str(options.calling), bool(options.haplotypecaller_args))
    gatk = caller = gatherer = counter = index = source = None
    if options.prepare == "gatk" or not options.stop_after:
        gatk, gatk_versions = start_gatk(options, genome, job)
        try_gatk(gatk, options.dry_run or bool(options.dbsnp), job)
        dbsnp = options.dbsnp and indexed_dbsnp(options.dbsnp, genome, gatk, job)
        gatk, versions = replace(gatk, choices=options.gatk_choices(dbsnp)), versions | gatk_versions
        caller, gatherer = (None, None) if options.stop_after else _calling(options, gatk, genome, selection, job)
    if options.counts:
        study.genes.add_spike_ins(reference.spike_ins)
        tool = make_tool("counter", "featurecounts", options, job)
        counter = FragmentCounter(tool, study, genome, options, job)
        versions["featureCounts"] = job.world.once(lambda: tool.version)
    warn_of_binding(options.threads_per_rank, job)
    known_sites = start_known_sites(options, genome, job) if caller else lambda: None
    if star:
        if not options.index:
            known_sites()  # A build is long, and a bad file should not wait for it.
        index = StarIndex(folder) if (folder := find_index(options, reference, star, job)) else None
    _plan_memory_and_scratch(options, study, genome, star, index.folder if index else None, bool(gatk), job)
    checkpoints = job.world.once(lambda: checkpoints_of(options, study, index, versions, job.limits, out.path))
    keeper = partial(AlignmentKeeper, genome, selection, job)
    if star and index:
        # Only STAR leaves ranks idle for long enough.
        aligning = (s.lanes and not checkpoints.holds(s, ALIGNMENT) for s in study.samples.values())
        if caller and job.world.once(lambda: any(aligning)):
            job.backlog.before_tasks = WarmUp(caller.gatk, index, job)
        source = StarSource(TwoPassAligner(star, index, genome, study, options, job), keeper, checkpoints, job)
    engine = gatk if options.prepare == "gatk" else None
    return Pipeline(
        genome, importer, source, keeper, engine, known_sites, counter, caller, gatherer, checkpoints, versions
    )


def _calling(
    options: CallOptions, gatk: Gatk, genome: Genome, selection: Selection, job: Job
) -> tuple[Caller, Gatherer]:
    requested = requested_sites(options, genome, job)
    editing = options.editing_sites and editing_sites(options.editing_sites, genome, job)
    return (
        Caller(gatk, genome, selection, requested, options.region_step, job),
        Gatherer(gatk, genome, Stitcher(genome, requested.sites, options.ploidy), editing, selection.mode, job),
    )


def _plan_memory_and_scratch(
    options: CallOptions, study: Study, genome: Genome, star: Star | None, index: Path | None, has_jvms: bool, job: Job
) -> None:
    sizes = sorted(study.entries[number].input_bytes // len(job.world.nodes) for number in study.samples)
    index_size = index_bytes(index, genome, star)
    # Scratch holds the second index and the samples in flight, of which two can be at their largest.
    scratch = index_size + genome.size + SCRATCH_PER_INPUT_BYTE * sum(sizes[-2:])
    is_batch = len(sizes) > 1 and options.junctions == "sample"
    job.roles.assign(Needs(index_size, job.world.node.size, has_jvms, True, scratch), options.memory, star, is_batch)
    job.world.node.once(lambda: _check_scratch(index_size + sum(sizes[-1:]) / GZIP_RATIO, job))


def _check_scratch(needed: float, job: Job) -> None:
    """Refuses only a clear shortage."""
    if (free := shutil.disk_usage(job.node_scratch).free) < needed:
        raise MpirnaError(
            f"{job.node_scratch.parent}: {free / 2**30:.1f} GiB are free, but scratch needs at least "
            f"{needed / 2**30:.1f} GiB. Choose another --scratch."
        )
