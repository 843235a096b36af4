"""Before any work: a run's files, with all their problems in one list, and its memory and scratch.

Each stage checks its own tools and files when it is made.
"""

import shutil

from mpirna.errors import MpirnaError, Problems, UsageError
from mpirna.formats.samples.sheet import SampleEntry
from mpirna.formats.star.index import StarIndex
from mpirna.genomics.genes import Genes
from mpirna.inputs.droplets.chemistry import settle_chemistry
from mpirna.inputs.droplets.libraries import settle_libraries
from mpirna.inputs.entries import check_script, read_entries
from mpirna.inputs.normals import pair_with_normals
from mpirna.inputs.prepared import Prepared
from mpirna.inputs.reference import read_genes
from mpirna.inputs.setup import CallSetup, CountSetup
from mpirna.inputs.study import inspect_study
from mpirna.inputs.tagged_reads import check_for_no_cells
from mpirna.inputs.umis import settle_umis
from mpirna.options.call import CallOptions
from mpirna.options.count import CountOptions
from mpirna.report.methods import listed
from mpirna.results.output_folder import OutputFolder
from mpirna.runtime.job import Job
from mpirna.runtime.memory import (
    GZIP_RATIO,
    SCRATCH_BYTES_PER_RANK,
    SCRATCH_PER_INPUT_BYTE,
    Needs,
    gib,
    insertion_bytes,
    matrix_bytes,
)
from mpirna.runtime.programs import make_tool
from mpirna.runtime.teams import Teams, call_seconds
from mpirna.tools.counter import AlignerCounter, BaseCounter
from mpirna.tools.gatk.program import GatkProgram


def check_call(options: CallOptions, out: OutputFolder, job: Job) -> CallSetup:
    """Check the inputs of `call`, and return its setup. Collective."""
    prepared = Prepared.for_run(options, job)

    def read_inputs() -> tuple[list[SampleEntry], Genes]:
        problems = Problems()
        genes = Genes()
        entries = read_entries(options, problems, takes_pipes=not options.dry_run)
        check_script("--region-step", options.region_step, problems)
        if options.counts and options.gtf and options.gtf.is_file():
            with problems.noting():
                genes = read_genes(options.gtf, make_tool("counter", "featurecounts", options, job), prepared)
        problems.raise_any()
        return entries, genes

    study = inspect_study(read_inputs, options, out.staging, job)
    empty = {
        sample.number: f"{sample.first_file}: the file holds no reads. Check the step that made it."
        for sample in study.samples.values()
        if sample.is_empty
    }
    study.fail_all(empty)
    if options.is_somatic:
        pair_with_normals(study)
    phred_64 = [number for number, sample in study.samples.items() if sample.quality_offset == 64]
    if phred_64:
        job.progress.say(f"{study.names_of(phred_64)}: the qualities are Phred+64, and are converted to Phred+33")
    need_reads = options.given("annotate", "ase", "identity", "transcripts", "junction_counts", "bigwig")
    if need_reads:
        given = [number for number, sample in study.samples.items() if sample.gvcf]
        study.warn_of_setting(given, f"given as a gVCF, and so in no table of {listed(need_reads, 'or')}", job)
    check_for_no_cells(study, options, job)
    settle_umis(study, options, job)
    setup = CallSetup(options, study, prepared, job)
    out.learn_inputs(setup)
    return setup


def check_count(options: CountOptions, out: OutputFolder, job: Job) -> CountSetup:
    """Check the inputs and tools of `count`, and return its setup. Collective."""
    prepared = Prepared.for_run(options, job)

    def read_inputs() -> tuple[list[SampleEntry], Genes]:
        problems = Problems()
        genes = Genes()
        counter: BaseCounter | None = None
        entries = read_entries(options, problems, takes_pipes=not options.dry_run)
        if options.is_droplets or not entries or not all(entry.is_aligned for entry in entries):
            with problems.noting():
                make_tool("aligner", options.aligner, options, job)
        if not options.is_droplets:
            with problems.noting():
                counter = _checked_counter(entries, options, job)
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
    if not options.is_droplets:
        check_for_no_cells(study, options, job)
        settle_umis(study, options, job)
    setup = CountSetup(options, study, prepared, job)
    if options.is_droplets:
        settle_libraries(setup)
        settle_chemistry(setup)
    out.learn_inputs(setup)
    return setup


def _checked_counter(entries: list[SampleEntry], options: CountOptions, job: Job) -> BaseCounter:
    """Return the chosen counter, unless it cannot work with this aligner or these samples."""
    counter: BaseCounter = make_tool("counter", options.counter, options, job)
    if isinstance(counter, AlignerCounter) and counter.aligner != options.aligner:
        raise UsageError(f"--counter {options.counter} needs --aligner {counter.aligner}, which keeps its counts.")
    if isinstance(counter, AlignerCounter) and any(entry.is_aligned for entry in entries):
        raise UsageError(f"--counter {options.counter} counts only what it aligns. Use another for BAM or CRAM.")
    return counter


def plan_call_resources(setup: CallSetup) -> None:
    """Give the ranks of `call` their roles by the memory that there is, and check the room on scratch. Collective."""
    options = setup.options
    job = setup.job
    index_bytes = setup.index_bytes
    sizes = sorted(sample.input_bytes for sample in setup.study.samples.values() if not sample.gvcf)
    ranks_by_node = [len(ranks) for ranks in job.world.nodes]
    min_team_nodes = Teams.plan(sizes, ranks_by_node, call_seconds, options.team_nodes).min_nodes

    # If STAR inserts the junctions, it writes a second index to scratch.
    index_for_star = setup.index_folder if setup.has_fastq and setup.why_star_loads else None
    known_junctions = StarIndex(index_for_star).junction_count if index_for_star else 0
    is_pooled = options.junctions == "pooled"
    insertion = insertion_bytes(index_bytes, sizes, is_pooled, known_junctions)
    second_index_bytes = index_bytes if index_for_star else 0
    scratch = second_index_bytes + SCRATCH_PER_INPUT_BYTE * job.limits.input_in_flight(sizes) // min_team_nodes

    has_jvms = "GATK" in setup.versions
    needs = Needs(
        index_bytes, job.world.node.size, has_jvms, has_second_pass=True, scratch=scratch, insertion=insertion
    )
    has_several_samples = len(sizes) > 1
    job.roles.assign(needs, options.memory, setup.aligner if setup.has_fastq else None, has_several_samples)

    largest_sample = max(sizes, default=0)
    job.world.node.once(lambda: _check_scratch(second_index_bytes + largest_sample / min_team_nodes / GZIP_RATIO, job))


def plan_count_resources(setup: CountSetup) -> None:
    """Give the ranks of `count` their roles by the memory that there is. Collective."""
    options = setup.options
    job = setup.job
    ranks = job.world.node.size
    input_bytes = sum(entry.input_bytes for entry in setup.study.entries)
    scratch = min(ranks * SCRATCH_BYTES_PER_RANK, SCRATCH_PER_INPUT_BYTE * input_bytes)
    if setup.study.has_umis or options.is_droplets:
        # A group's reads wait on scratch until all of it is aligned.
        largest_sample = max(entry.input_bytes for entry in setup.study.entries)
        waiting_bytes = min(input_bytes, largest_sample + job.limits.wave_bytes * job.world.size)
        scratch = max(scratch, SCRATCH_PER_INPUT_BYTE * waiting_bytes // len(job.world.nodes))
    sizes = [sample.input_bytes for sample in setup.study.samples.values()]
    matrices = matrix_bytes(sizes, len(options.cell_layers), ranks) if options.is_droplets else 0
    needs = Needs(
        setup.index_bytes,
        ranks,
        has_jvms=options.rna_metrics,
        has_second_pass=False,
        scratch=scratch,
        matrices=matrices,
    )
    job.roles.assign(needs, options.memory, setup.aligner if setup.has_fastq else None)


def _check_scratch(needed: float, job: Job) -> None:
    """Refuse the run if scratch has less room than `needed`, a low estimate that catches only a clear shortage."""
    free = shutil.disk_usage(job.node_scratch).free
    if free < needed:
        raise MpirnaError(
            f"{job.node_scratch.parent}: {gib(free)} are free, but scratch needs at least {gib(needed)}. "
            "Choose another --scratch."
        )
