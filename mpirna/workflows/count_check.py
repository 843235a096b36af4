"""Before any work: the tools, samples and genes of a `count` run, with all their problems in one list."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mpirna.errors import Problems, UsageError
from mpirna.formats.markers import Settings
from mpirna.formats.sample_sheet import SampleEntry
from mpirna.formats.transcripts import ref_flat_text
from mpirna.genomics.genes import Genes
from mpirna.tools.aligner import Aligner
from mpirna.tools.counter import AlignerCounter, BaseCounter, Counter
from mpirna.tools.gatk_program import GatkProgram
from mpirna.workflows.counting import NUMBERED_GTF, RnaMetrics
from mpirna.workflows.entries import read_entries
from mpirna.workflows.importing import Importer
from mpirna.workflows.job import Job
from mpirna.workflows.memory import SCRATCH_BYTES_PER_RANK, SCRATCH_PER_INPUT_BYTE, Needs
from mpirna.workflows.options import CountOptions
from mpirna.workflows.programs import make_tool, start_gatk, try_gatk, warn_of_binding
from mpirna.workflows.quality import mito_contigs
from mpirna.workflows.reference import Reference, find_index, index_bytes, load_reference
from mpirna.workflows.settings import flag_settings, index_settings
from mpirna.workflows.study import Study, inspect_study


@dataclass(frozen=True)
class CountSetup:
    aligner: Aligner | None
    counter: Counter | AlignerCounter
    metrics: RnaMetrics | None
    reference: Reference
    importer: Importer
    index: Path | None
    versions: dict[str, str]
    settings: tuple[Settings, Settings]
    """What all samples' counts depend on, and what those from FASTQ do too."""


def check_study(options: CountOptions, staging: Path, job: Job) -> Study:
    entries, genes = job.world.once(job.traced("check", lambda: _read_inputs(options, job)))
    for warning in genes.warnings:
        job.progress.warn(warning)
    return inspect_study(entries, genes, options, staging, job)


def check_setup(options: CountOptions, study: Study, job: Job) -> CountSetup:
    has_fastq = any(sample.lanes for sample in study.samples.values())
    aligner: Aligner | None = make_tool("aligner", options.aligner, options, job) if has_fastq else None
    counter = make_tool("counter", options.counter, options, job)
    warn_of_binding(options.threads_per_rank, job)
    reference = load_reference(options, job)
    importer = Importer(study, reference.genome, options, True, job)
    study.genes.add_spike_ins(reference.spike_ins)
    mito_contigs(reference.genome.names, options.mito_contigs)
    metrics, counting = _start_rna_metrics(options, reference, job) if options.rna_metrics else (None, {})
    job.world.node.once(lambda: study.genes.write_numbered(job.node_scratch / NUMBERED_GTF, counter.needs_strands))
    if isinstance(counter, Counter) and counter.arguments:
        job.world.once(lambda: counter.try_arguments(job.node_scratch / NUMBERED_GTF, reference.genome))
    index = _plan_count(options, study, reference, aligner, counter, job)
    aligning = job.world.once(lambda: {aligner.program: aligner.version} if aligner else {})
    counting |= job.world.once(lambda: {counter.program: counter.version})
    settings = job.world.once(lambda: _count_settings(options, index, counting, aligning))
    return CountSetup(aligner, counter, metrics, reference, importer, index, aligning | counting, settings)


def _start_rna_metrics(options: CountOptions, reference: Reference, job: Job) -> tuple[RnaMetrics, dict[str, str]]:
    gatk, versions = start_gatk(options, reference.genome, job)
    try_gatk(gatk, options.dry_run, job)
    ref_flat = job.node_scratch / "genes.refflat"
    job.world.node.once(lambda: ref_flat.write_text(ref_flat_text(options.gtf), encoding="utf-8"))
    return partial(gatk.rna_metrics, ref_flat), versions


def _plan_count(
    options: CountOptions, study: Study, reference: Reference, aligner: Aligner | None, counter: BaseCounter, job: Job
) -> Path | None:
    """Find the index, if one is needed, and share out the memory."""
    index = find_index(options, reference, aligner, job) if aligner else None
    if index and isinstance(counter, AlignerCounter):
        counter.match_genes(index, study.genes.numbers_on(reference.genome))
    size = index_bytes(index, reference.genome, aligner)
    ranks, reads = job.world.node.size, sum(entry.input_bytes for entry in study.entries)
    scratch = reference.genome.size + min(ranks * SCRATCH_BYTES_PER_RANK, SCRATCH_PER_INPUT_BYTE * reads)
    job.roles.assign(Needs(size, ranks, options.rna_metrics, False, scratch), options.memory, aligner)
    return index


def _count_settings(
    options: CountOptions, index: Path | None, counting: Mapping[str, str], aligning: Mapping[str, str]
) -> tuple[Settings, Settings]:
    """The mappings are tools' versions."""

    def of_tool(kind: str, versions: Mapping[str, str]) -> Settings:
        flags = flag_settings(options, f"{kind} {getattr(options, kind).replace('-', '_')}_args")
        return flags | {f"{tool}'s version": version for tool, version in versions.items()}

    common = flag_settings(options, "genome extra_fasta gtf mito_contigs rna_metrics") | of_tool("counter", counting)
    of_fastq = flag_settings(options, "preprocess max_intron") | of_tool("aligner", aligning)
    return common, of_fastq | index_settings(options.index, index)


def _read_inputs(options: CountOptions, job: Job) -> tuple[list[SampleEntry], Genes]:
    problems, genes, counter = Problems(), Genes(), None
    entries = read_entries(options, problems, takes_pipes=not options.dry_run)
    if not entries or not all(entry.is_aligned for entry in entries):
        with problems.noting():
            make_tool("aligner", options.aligner, options, job)
    with problems.noting():
        counter = make_tool("counter", options.counter, options, job)
        if isinstance(counter, AlignerCounter) and counter.aligner != options.aligner:
            raise UsageError(f"--counter {options.counter} needs --aligner {counter.aligner}, which keeps its counts.")
        if isinstance(counter, AlignerCounter) and any(entry.is_aligned for entry in entries):
            raise UsageError(f"--counter {options.counter} counts only what it aligns. Use another for BAM or CRAM.")
    if options.rna_metrics:
        with problems.noting():
            GatkProgram.find(options.gatk, options.java, job.launcher)
    if options.gtf.is_file():
        wanted = counter or BaseCounter
        with problems.noting():
            genes = Genes.read(options.gtf, wanted.feature_types, wanted.attribute)
    if counter and counter.needs_strands and options.strandedness != "unstranded":
        genes.warnings += genes.strand_warnings(options.gtf, counter.program)
    problems.raise_any()
    return entries, genes
