"""`mpirna call`: from samples' reads or alignments to their filtered calls.

sources.py gives each sample's alignments: from STAR's two passes (align.py), or from the user's files (importing.py).
sample_run.py takes them on: duplicates, splitting and recalibration (prepare_native.py or prepare_gatk.py), the BAM
(sorted_bam.py), HaplotypeCaller on shards (calling.py), and the filters (gathering.py).
"""

from collections import deque
from collections.abc import Mapping
from functools import partial

from mpirna.genomics.calls import Calls
from mpirna.workflows import stages
from mpirna.workflows.call_check import Pipeline, check_cohort, check_pipeline
from mpirna.workflows.call_options import CallOptions
from mpirna.workflows.call_plan import plan_call, stage_shares
from mpirna.workflows.call_tables import write_call_tables
from mpirna.workflows.job import Job
from mpirna.workflows.joint import STAGE as JOINT_GENOTYPING
from mpirna.workflows.joint import JointGenotyper
from mpirna.workflows.output_folder import OutputFolder
from mpirna.workflows.run_files import write_run_files
from mpirna.workflows.sample_run import SampleRun
from mpirna.workflows.settings import flag_settings
from mpirna.workflows.sources import Aligned, imported
from mpirna.workflows.study import Study

MOST_WAITING_SAMPLES = 6


def call_variants(runs: Mapping[int, SampleRun], aligned: Aligned, out: OutputFolder) -> None:
    """A sample's shards are called whenever a rank would idle, and at the latest when scratch needs their room."""
    waiting, room = deque[SampleRun](), 2 * max((run.sample.input_bytes for run in runs.values()), default=0)
    for sample, alignments in aligned:
        runs[sample.number].start(alignments)
        waiting.append(runs[sample.number])
        while len(waiting) > MOST_WAITING_SAMPLES or sum(run.sample.input_bytes for run in waiting) > room:
            waiting.popleft().finish()
            out.upload()
    for run in waiting:
        run.finish()


def run_call(options: CallOptions, job: Job) -> Calls:
    """Returns the totals over all samples."""
    out = OutputFolder(options, "call", job)
    study = check_cohort(options, out, job)
    if not options.dry_run:
        out.plan(stage_shares(options), {sample.name: sample.input_bytes for sample in study.samples.values()})
    pipeline = check_pipeline(options, study, out, job)
    pooling = pipeline.star if options.junctions == "pooled" else None
    if pooling:
        pooling.pool_junctions([sample for sample in study.samples.values() if sample.lanes], runs_first_passes=False)
    plan, remaining = plan_call(options, study, pipeline.checkpoints, job)
    if options.dry_run:
        plan.show(pipeline.versions, pipeline.index, job)
        return Calls()
    plan.announce(job)
    if pooling:
        pooling.pool_junctions([sample for sample in study.samples.values() if sample.lanes], runs_first_passes=True)
        plan, remaining = plan_call(options, study, pipeline.checkpoints, job)
    job.progress.skip(study.samples[number].name for number, own in remaining.items() if not own.stages)
    clear = plan.clear_merged_outputs
    runs = {
        n: SampleRun(study.samples[n], own.stages, pipeline, job, clear) for n, own in remaining.items() if own.stages
    }
    for run in runs.values():
        if run.remaining == [stages.FILTERING]:
            run.gather()
    call_variants(runs, _callable(_alignments(runs, options, study, pipeline, job), study, pipeline), out)
    for run in (runs[number] for number in study.failed if number in runs):
        job.world.once(partial(run.retire, run.remaining))
    if options.joint and pipeline.gatherer and study.samples:
        out.plan({JOINT_GENOTYPING: 1})
        genotyper = JointGenotyper(list(study.samples.values()), pipeline.gatherer, pipeline.checkpoints, job)
        genotyper.write_cohort(flag_settings(options, "combinegvcfs_args"), out.staging, clear)
    job.world.once(clear)
    calls = _write_summaries(options, study, pipeline, out, job)
    study.raise_failures(job)
    return calls


def _alignments(
    runs: Mapping[int, SampleRun], options: CallOptions, study: Study, pipeline: Pipeline, job: Job
) -> Aligned:
    fresh = [run.sample for run in runs.values() if stages.ALIGNMENT in run.remaining]
    begun = [run.sample for run in runs.values() if run.remaining[0] not in (stages.ALIGNMENT, stages.FILTERING)]
    piece_bytes = job.limits.piece_bytes
    reopened = job.world.once(
        lambda: [s.from_own_bam(pipeline.checkpoints.result(s, "bam"), piece_bytes) for s in begun]
    )
    yield from imported([*reopened, *(s for s in fresh if s.aligned)], pipeline.importer, pipeline.keeper, study, job)
    if star := pipeline.star:
        yield from (star.on_pooled_index if options.junctions == "pooled" else star.one_by_one)(
            [s for s in fresh if s.lanes]
        )


def _callable(aligned: Aligned, study: Study, pipeline: Pipeline) -> Aligned:
    """Fails the samples that would give an empty VCF without a word."""
    for sample, alignments in aligned:
        if alignments.survey.piece_ends.any() or not pipeline.caller:
            yield sample, alignments
        else:
            cause = "no read maps uniquely, so there is nothing to call. Is the genome that of the reads' organism?"
            study.fail(sample.number, f"{sample.first_file}: {cause}")
            alignments.batches.discard()


def _write_summaries(options: CallOptions, study: Study, pipeline: Pipeline, out: OutputFolder, job: Job) -> Calls:
    rows = pipeline.counter.rows if pipeline.counter else {}
    facts = job.world.once(
        job.traced("write tables", lambda: write_call_tables(study, rows, pipeline.checkpoints, out))
    )
    pipeline.known_sites()  # For their warnings, if no sample has needed them.
    for number, own in facts.items():
        if doubt := own.get("strandedness_doubt"):
            study.warn_about([number], doubt, job)
    calls = {number: Calls.from_facts(own) for number, own in facts.items()}
    samples = {
        study.entries[number].name: {name: own[name] for name in ("quality_offset", "dropped_reads")}
        | {"calls": vars(calls[number])}
        for number, own in facts.items()
    }
    write_run_files({"tools": pipeline.versions, "index": pipeline.index, "samples": samples}, options, study, out, job)
    return sum(calls.values(), Calls())
