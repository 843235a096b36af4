"""Before any work: the tools, samples and genes of a `count` run, with all their problems in one list."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from mpirna.errors import Problems, UsageError
from mpirna.formats.markers import Settings
from mpirna.formats.sample_sheet import SampleEntry
from mpirna.formats.transcripts import ref_flat_text
from mpirna.genomics.genes import Genes
from mpirna.tools.aligner import Aligner
from mpirna.tools.counter import AlignerCounter, BaseCounter
from mpirna.tools.gatk_program import GatkProgram
from mpirna.workflows.counting import RnaMetrics
from mpirna.workflows.entries import read_entries
from mpirna.workflows.job import Job
from mpirna.workflows.memory import SCRATCH_BYTES_PER_RANK, SCRATCH_PER_INPUT_BYTE, Needs
from mpirna.workflows.options import CountOptions
from mpirna.workflows.programs import make_tool, start_gatk
from mpirna.workflows.reference import Reference, find_index
from mpirna.workflows.settings import flag_settings, index_settings
from mpirna.workflows.study import Study, inspect_study


def check_study(options: CountOptions, staging: Path, job: Job) -> Study:
    entries, genes = job.world.once(job.traced("check", lambda: _read_inputs(options, job)))
    return inspect_study(entries, genes, options, staging, job)


def start_rna_metrics(options: CountOptions, reference: Reference, job: Job) -> tuple[RnaMetrics, dict[str, str]]:
    gatk, versions = start_gatk(options, reference.genome, job)
    ref_flat = job.node_scratch / "genes.refflat"
    job.world.node.once(lambda: ref_flat.write_text(ref_flat_text(options.gtf), encoding="utf-8"))
    return partial(gatk.rna_metrics, ref_flat), versions


def plan_count(
    options: CountOptions, study: Study, reference: Reference, aligner: Aligner | None, counter: BaseCounter, job: Job
) -> Path | None:
    """Find the index, if one is needed, and share out the memory."""
    index = find_index(options, reference, aligner, job) if aligner else None
    if index and isinstance(counter, AlignerCounter):
        counter.match_genes(index, study.genes.numbers_on(reference.genome.names))
    index_bytes = aligner.memory_bytes(index) if aligner and index else 0
    ranks, reads = job.world.node.size, sum(entry.input_bytes for entry in study.entries)
    scratch = reference.genome.size + min(ranks * SCRATCH_BYTES_PER_RANK, SCRATCH_PER_INPUT_BYTE * reads)
    job.roles.assign(Needs(index_bytes, ranks, options.rna_metrics, False, scratch), options.memory, aligner)
    return index


def count_settings(
    options: CountOptions, index: Path | None, counting: Mapping[str, str], aligning: Mapping[str, str]
) -> tuple[Settings, Settings]:
    """What all samples' counts depend on, and what those from FASTQ do too. The mappings are tools' versions."""

    def of_tool(kind: str, versions: Mapping[str, str]) -> Settings:
        flags = flag_settings(options, f"{kind} {getattr(options, kind).replace('-', '_')}_args")
        return flags | {f"{tool}'s version": version for tool, version in versions.items()}

    common = flag_settings(options, "genome extra_fasta gtf mito_contigs rna_metrics") | of_tool("counter", counting)
    of_fastq = flag_settings(options, "preprocess max_intron") | of_tool("aligner", aligning)
    return common, of_fastq | index_settings(options.index, index)


def _read_inputs(options: CountOptions, job: Job) -> tuple[list[SampleEntry], Genes]:
    problems, genes, counter = Problems(), Genes(), None
    entries = read_entries(options, problems)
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
    if options.gtf.exists():
        wanted = counter or BaseCounter
        with problems.noting():
            genes = Genes.read(options.gtf, wanted.feature_types, wanted.attribute)
    problems.raise_any()
    return entries, genes
