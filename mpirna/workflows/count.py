"""`mpirna count`: from many samples' reads to one matrix of gene counts."""

import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.h5ad import write_h5ad
from mpirna.formats.tables import Column, CountMatrix, write_counts_csv, write_qc_csv
from mpirna.formats.transcripts import ref_flat_text
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.tools.aligner import Aligner
from mpirna.tools.counter import AlignerCounter, Counter
from mpirna.workflows.align_samples import FIRST_READS, OTHER_READS, SampleAligner
from mpirna.workflows.counting import Counting, RnaMetrics
from mpirna.workflows.job import Job
from mpirna.workflows.kept_bams import KeptBams
from mpirna.workflows.options import CountOptions
from mpirna.workflows.output_folder import OutputFolder, describe_file
from mpirna.workflows.programs import make_tool, start_gatk, warn_of_binding
from mpirna.workflows.quality import Quality
from mpirna.workflows.reference import Reference, find_index, load_reference, loaded_index
from mpirna.workflows.study import Study, check_study

BYTES_OF_FIRST_READS = 800_000
"""Roughly, in a gzip file. It serves the estimate of time left."""


@dataclass(frozen=True)
class Counted:
    samples: int
    genes: int
    reads: int


def count_genes(aligner: SampleAligner, quality: Quality, counting: Counting, bams: KeptBams | None, job: Job) -> None:
    def take(alignments: Iterable[AlignedReads]) -> None:
        for reads in alignments:
            quality.add(reads)
            records = reads.records if aligner.aligner.keeps_unmapped else reads.records.take(reads.is_mapped)
            counting.add(records)
            if bams:
                bams.add(records)

    take(aligner.align_first_reads())
    # Counting needs strandedness, which all samples' first reads decide together.
    counting.decide(quality.decide_strandedness(aligner.options.strandedness))
    take(aligner.align_other_reads())


def run_count(options: CountOptions, job: Job) -> Counted:
    out = OutputFolder(options.out, "count", job)
    study = check_study(options, out.staging, job)
    out.plan(_stage_shares(study, options))
    aligner: Aligner = make_tool("aligner", options.aligner, options, job)
    counter: Counter | AlignerCounter = make_tool("counter", options.counter, options, job)
    warn_of_binding(options.threads_per_rank, job)
    reference = load_reference(options, job)
    genome = reference.genome
    study.genes.add_spike_ins(reference.spike_ins)
    metrics, versions = _rna_metrics(options, reference, job) if options.rna_metrics else (None, {})
    quality = Quality(study, reference, options.mito_contigs, aligner, job)
    counting = Counting(counter, metrics, study, genome, job)
    job.world.once(counting.try_arguments)
    index = find_index(options, reference, aligner, job)
    if isinstance(counter, AlignerCounter):
        counter.match_genes(index, study.genes.numbers_on(genome.names))

    bams = KeptBams(genome, job) if options.keep_bam else None
    with loaded_index(index, options.gtf, aligner, job) as view:
        sample_aligner = SampleAligner(aligner, view, genome, study, counting, options, job)
        count_genes(sample_aligner, quality, counting, bams, job)
        counts = counting.gathered()
    matrix = counts.matrix({number: sample.name for number, sample in study.samples.items()}, study.genes.ids)
    tools = {options.counter: counting.counter_totals, "picard": counting.picard_totals}
    qc = quality.columns(sample_aligner.inputs, tools, matrix)
    if bams:
        bams.write(study, out.path / "samples")
    result = job.world.once(job.traced("write matrix", lambda: _write_tables(matrix, qc, study, out, job)))
    job.progress.say(f"{result.reads:,} reads counted in {result.samples:,} samples: {out.path / 'counts.csv'}")
    versions |= job.world.once(lambda: {tool.program: tool.version for tool in (aligner, counter)})
    out.write_run_files({"tools": versions, "options": vars(options), "index": index} | _describe(options, study, job))
    if study.failed:
        failures = "".join(f"\n  - {message}" for message in list(study.failed.values())[:10])
        job.world.barrier()
        raise MpirnaError(
            f"{len(study.failed):,} of the samples failed. qc.csv marks them; the rest are done.{failures}"
        )
    return result


def _rna_metrics(options: CountOptions, reference: Reference, job: Job) -> tuple[RnaMetrics, dict[str, str]]:
    gatk, versions = start_gatk(options, reference.genome, job)
    ref_flat = job.node_scratch / "genes.refflat"
    job.world.node.once(lambda: ref_flat.write_text(ref_flat_text(options.gtf), encoding="utf-8"))
    return partial(gatk.rna_metrics, ref_flat), versions


def _stage_shares(study: Study, options: CountOptions) -> dict[str, float]:
    sizes = np.array([sum(f.stat().st_size for lane in e.lanes for f in lane.files) for e in study.entries]) + 1
    first = np.minimum(sizes, BYTES_OF_FIRST_READS).sum() / sizes.sum()
    return {FIRST_READS: first, OTHER_READS: 1 - first, "sort BAM": 0.1 * options.keep_bam, "write matrix": 0.01}


def _write_tables(matrix: CountMatrix, qc: Mapping[str, Column], study: Study, out: OutputFolder, job: Job) -> Counted:
    genes, kept = study.genes, list(study.samples)
    obs = {name: _rows(column, kept) for name, column in qc.items() if name not in ("sample", "status", "error")}
    for title in dict.fromkeys(title for entry in study.entries for title in entry.notes):
        name = title.replace("/", "_")  # HDF5 would take it for a path
        while name in {*obs, "_index", "."}:
            name = f"sheet_{name}"
        obs[name] = [";".join(study.entries[number].notes[title]) for number in kept]
    var: dict[str, Column] = {"name": genes.names, "contig": genes.contigs, "biotype": genes.biotypes}
    # HDF5 needs file locks, which shared file systems may lack.
    write_h5ad(job.rank_scratch / "counts.h5ad", matrix, obs, var | {"exon_length": genes.exon_lengths()})
    shutil.move(job.rank_scratch / "counts.h5ad", out.staging)
    write_counts_csv(out.staging / "counts.csv", matrix)
    write_qc_csv(out.staging / "qc.csv", qc, study.failed)
    for name in ("counts.h5ad", "qc.csv", "counts.csv"):
        (out.staging / name).replace(out.path / name)
    return Counted(len(kept), len(genes.ids), int(matrix.counts.sum()))


def _rows(column: Column, rows: list[int]) -> Column:
    return column[rows] if isinstance(column, np.ndarray) else [column[row] for row in rows]


def _describe(options: CountOptions, study: Study, job: Job) -> dict[str, object]:
    if not job.world.is_first:
        return {}
    reads = [file for entry in study.entries for lane in entry.lanes for file in lane.files]
    files: list[Path] = [*options.reference_files(), *filter(None, [options.samples]), *reads]
    samples = {sample.name: {"quality_offset": sample.lanes[0].quality_offset} for sample in study.samples.values()}
    return {"inputs": [describe_file(path) for path in files], "samples": samples}
