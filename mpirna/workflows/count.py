"""`mpirna count`: from many samples' reads or alignments to one matrix of gene counts."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from mpirna.formats.tables import CountMatrix
from mpirna.workflows.align_samples import FIRST_READS, OTHER_READS, SampleAligner
from mpirna.workflows.count_check import CountSetup, check_setup, check_study
from mpirna.workflows.count_checkpoints import CountCheckpoints
from mpirna.workflows.counting import Counting
from mpirna.workflows.gene_counter import GeneCounter
from mpirna.workflows.job import Job
from mpirna.workflows.kept_bams import KeptBams
from mpirna.workflows.options import CountOptions
from mpirna.workflows.output_folder import OutputFolder
from mpirna.workflows.programs import twice_if_need_be
from mpirna.workflows.quality import Quality
from mpirna.workflows.reference import loaded_index
from mpirna.workflows.run_files import write_run_files
from mpirna.workflows.study import Study
from mpirna.workflows.tables import write_gene_tables, write_star_logs

BYTES_OF_FIRST_READS = 800_000
"""Roughly, in a gzip file. It serves the estimate of time left."""


@dataclass(frozen=True)
class Counted:
    samples: int
    genes: int
    reads: int


def run_count(options: CountOptions, job: Job) -> Counted:
    out = OutputFolder(options, "count", job)
    study = check_study(options, out.staging, job)
    if not options.dry_run:
        out.plan(_stage_shares(study))
    setup = check_setup(options, study, job)
    checkpoints = CountCheckpoints(*setup.settings, options, out)
    plan = job.world.once(lambda: checkpoints.plan(study))
    if options.dry_run:
        plan.show(setup.versions, setup.index, job)
        return Counted(0, 0, 0)
    plan.announce(job)
    aligner, index = setup.aligner, setup.index
    with loaded_index(index, options.gtf, aligner, job) if aligner and index else nullcontext() as view:
        quality, counting = twice_if_need_be(partial(_count_genes, options, study, setup, view, checkpoints, job), job)
    matrix = counting.counts.matrix({number: sample.name for number, sample in study.samples.items()}, study.genes.ids)
    qc = quality.columns({options.counter: counting.counter_totals, "picard": counting.picard_totals}, matrix)
    job.world.once(job.traced("write matrix", lambda: write_gene_tables(matrix, qc, study, out)))
    job.world.once(job.traced("write matrix", lambda: write_star_logs(qc, study, out)))
    result = job.world.once(lambda: _summary(matrix))
    job.progress.say(f"{result.reads:,} reads counted in {result.samples:,} samples: {options.out / 'counts.csv'}")
    samples = {sample.name: {"quality_offset": sample.quality_offset} for sample in study.samples.values()}
    write_run_files({"tools": setup.versions, "index": index, "samples": samples}, options, study, out, job)
    study.raise_failures(job)
    return result


def _count_genes(
    options: CountOptions,
    study: Study,
    setup: CountSetup,
    view: Path | None,
    checkpoints: CountCheckpoints,
    job: Job,
    is_first: bool,
) -> tuple[Quality, Counting]:
    """It goes on from the last checkpoint."""
    genome = setup.reference.genome
    if not is_first:
        job.world.once(lambda: checkpoints.plan(study))
    quality = Quality(study, setup.reference, options.mito_contigs, setup.aligner, job)
    counting, aligner = Counting(setup.counter, setup.metrics, study, genome, job), None
    if setup.aligner and view:
        aligner = SampleAligner(setup.aligner, view, genome, study, counting, quality.inputs, options, job)
    bams = KeptBams(genome, job) if options.keep_bam else None
    finished = job.world.once(lambda: checkpoints.finished(quality.evidence))
    counter = GeneCounter(study, aligner, setup.importer, quality, counting, bams, checkpoints, job)
    counter.count_genes(finished, options.strandedness)
    return quality, counting


def _summary(matrix: CountMatrix) -> Counted:
    return Counted(len(matrix.sample_names), len(matrix.gene_ids), int(matrix.counts.sum()))


def _stage_shares(study: Study) -> dict[str, float]:
    sizes = np.array([entry.input_bytes for entry in study.entries]) + 1
    first = np.minimum(sizes, BYTES_OF_FIRST_READS).sum() / sizes.sum()
    return {FIRST_READS: first, OTHER_READS: 1 - first, "write matrix": 0.01}
