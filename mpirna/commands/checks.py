"""Before any work: a run's files, with all their problems in one list, and its memory and scratch.

Each stage checks its own tools and files when it is made.
"""

import shutil

from mpirna.errors import MpirnaError, Problems, UsageError
from mpirna.formats.samples.sheet import SampleEntry
from mpirna.formats.star.index import StarIndex
from mpirna.genomics.genes import Genes
from mpirna.inputs.entries import check_script, read_entries
from mpirna.inputs.prepared import Prepared
from mpirna.inputs.reference import read_genes
from mpirna.inputs.setup import CallSetup, CountSetup
from mpirna.inputs.study import inspect_study
from mpirna.inputs.tagged_reads import check_for_no_cells
from mpirna.inputs.umis import settle_umis
from mpirna.options.call import CallOptions
from mpirna.options.count import CountOptions
from mpirna.results.output_folder import OutputFolder
from mpirna.runtime.job import Job
from mpirna.runtime.memory import (
    GZIP_RATIO,
    SCRATCH_BYTES_PER_RANK,
    SCRATCH_PER_INPUT_BYTE,
    Needs,
    gib,
    insertion_bytes,
)
from mpirna.runtime.programs import make_tool
from mpirna.runtime.teams import Teams, call_seconds
from mpirna.tools.counter import AlignerCounter, BaseCounter
from mpirna.tools.gatk.program import GatkProgram


def check_call(options: CallOptions, out: OutputFolder, job: Job) -> CallSetup:
    prepared = Prepared.for_run(options, job)

    def read_inputs() -> tuple[list[SampleEntry], Genes]:
        problems, genes = Problems(), Genes()
        entries = read_entries(options, problems, takes_pipes=not options.dry_run)
        check_script("--region-step", options.region_step, problems)
        if options.counts and options.gtf and options.gtf.is_file():
            with problems.noting():
                genes = read_genes(options.gtf, make_tool("counter", "featurecounts", options, job), prepared)
        problems.raise_any()
        return entries, genes

    study = inspect_study(read_inputs, options, out.staging, job)
    empty = (sample for sample in study.samples.values() if sample.is_empty)
    study.fail_all({s.number: f"{s.first_file}: the file holds no reads. Check the step that made it." for s in empty})
    if old := [number for number, sample in study.samples.items() if sample.quality_offset == 64]:
        job.progress.say(f"{study.names_of(old)}: the qualities are Phred+64, and are converted to Phred+33")
    if options.ase or options.identity or options.annotate:
        given = [number for number, sample in study.samples.items() if sample.gvcf]
        study.warn_about(given, "given as a gVCF, and so in no table of --annotate, --ase or --identity", job)
    check_for_no_cells(study, options, job)
    settle_umis(study, options, job)
    setup = CallSetup(options, study, prepared, job)
    out.learn_inputs(setup)
    return setup


def check_count(options: CountOptions, out: OutputFolder, job: Job) -> CountSetup:
    prepared = Prepared.for_run(options, job)

    def read_inputs() -> tuple[list[SampleEntry], Genes]:
        problems, genes, counter = Problems(), Genes(), None
        entries = read_entries(options, problems, takes_pipes=not options.dry_run)
        if options.layout or not entries or not all(entry.is_aligned for entry in entries):
            with problems.noting():
                make_tool("aligner", options.aligner, options, job)
        with problems.noting():
            counter = None if options.layout else _checked_counter(entries, options, job)
        if options.rna_metrics:
            with problems.noting():
                GatkProgram.find(options.gatk, options.java, job.launcher)
        if options.gtf.is_file():
            with problems.noting():
                genes = read_genes(options.gtf, counter or BaseCounter, prepared)
        if counter and counter.needs_strands and options.strandedness != "unstranded":
            genes.warnings += genes.strand_warnings(options.gtf, counter.program)
        problems.raise_any()
        return entries, genes

    study = inspect_study(read_inputs, options, out.staging, job)
    if not options.layout:
        check_for_no_cells(study, options, job)
        settle_umis(study, options, job)
    setup = CountSetup(options, study, prepared, job)
    out.learn_inputs(setup)
    return setup


def _checked_counter(entries: list[SampleEntry], options: CountOptions, job: Job) -> BaseCounter:
    counter: BaseCounter = make_tool("counter", options.counter, options, job)
    if isinstance(counter, AlignerCounter) and counter.aligner != options.aligner:
        raise UsageError(f"--counter {options.counter} needs --aligner {counter.aligner}, which keeps its counts.")
    if isinstance(counter, AlignerCounter) and any(entry.is_aligned for entry in entries):
        raise UsageError(f"--counter {options.counter} counts only what it aligns. Use another for BAM or CRAM.")
    return counter


def plan_call_resources(setup: CallSetup) -> None:
    options, job, index = setup.options, setup.job, setup.index_bytes
    sizes = sorted(sample.input_bytes for sample in setup.study.samples.values() if not sample.gvcf)
    nodes = Teams.plan(sizes, list(map(len, job.world.nodes)), call_seconds, options.team_nodes).fewest_nodes
    by_star = setup.index_folder if setup.has_fastq and setup.why_star_loads else None
    known, pooled = StarIndex(by_star).junction_count if by_star else 0, options.junctions == "pooled"
    insertion = insertion_bytes(index, sizes, pooled, known)
    second_index = index if by_star else 0
    scratch = second_index + SCRATCH_PER_INPUT_BYTE * job.limits.input_in_flight(sizes) // nodes
    needs = Needs(index, job.world.node.size, "GATK" in setup.versions, True, scratch, insertion)
    job.roles.assign(needs, options.memory, setup.aligner if setup.has_fastq else None, len(sizes) > 1)
    job.world.node.once(lambda: _check_scratch(second_index + sum(sizes[-1:]) / nodes / GZIP_RATIO, job))


def plan_count_resources(setup: CountSetup) -> None:
    ranks, reads = setup.job.world.node.size, sum(entry.input_bytes for entry in setup.study.entries)
    scratch = min(ranks * SCRATCH_BYTES_PER_RANK, SCRATCH_PER_INPUT_BYTE * reads)
    if setup.study.has_umis or setup.options.layout:  # A group's reads wait until it is all aligned.
        largest, world = max(entry.input_bytes for entry in setup.study.entries), setup.job.world
        waiting = min(reads, largest + setup.job.limits.wave_bytes * world.size)
        scratch = max(scratch, SCRATCH_PER_INPUT_BYTE * waiting // len(world.nodes))
    needs = Needs(setup.index_bytes, ranks, setup.options.rna_metrics, False, scratch)
    setup.job.roles.assign(needs, setup.options.memory, setup.aligner if setup.has_fastq else None)


def _check_scratch(needed: float, job: Job) -> None:
    """Refuses only a clear shortage."""
    if (free := shutil.disk_usage(job.node_scratch).free) < needed:
        raise MpirnaError(
            f"{job.node_scratch.parent}: {gib(free)} are free, but scratch needs at least {gib(needed)}. "
            "Choose another --scratch."
        )
