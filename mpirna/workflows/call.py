"""`mpirna call`: from samples' reads or alignments to their filtered calls."""

from collections import defaultdict, deque
from collections.abc import Mapping
from functools import partial
from typing import Any

from mpirna.workflows import checkpoints as stages
from mpirna.workflows.call_options import CallOptions
from mpirna.workflows.call_tables import write_call_tables
from mpirna.workflows.check import Pipeline, check_cohort, check_pipeline
from mpirna.workflows.gathering import Calls
from mpirna.workflows.job import Job
from mpirna.workflows.joint import STAGE as JOINT_GENOTYPING
from mpirna.workflows.joint import JointGenotyper
from mpirna.workflows.output_folder import OutputFolder, describe_inputs
from mpirna.workflows.sample_run import SampleRun
from mpirna.workflows.settings import flag_settings
from mpirna.workflows.sources import Aligned, imported
from mpirna.workflows.study import Study

MOST_WAITING_SAMPLES = 2
"""With one, a small sample would leave too little to do while the next one's index is loaded."""


def call_variants(runs: Mapping[int, SampleRun], aligned: Aligned, out: OutputFolder) -> None:
    """A sample's shards are called whenever a rank would idle, and at the latest once two more are prepared."""
    waiting = deque[SampleRun]()
    for sample, alignments in aligned:
        runs[sample.number].start(alignments)
        waiting.append(runs[sample.number])
        if len(waiting) > MOST_WAITING_SAMPLES:
            waiting.popleft().finish()
            out.upload()
    for run in waiting:
        run.finish()


def run_call(options: CallOptions, job: Job) -> Calls:
    """Returns the totals over all samples."""
    out = OutputFolder(options, "call", job)
    study = check_cohort(options, out, job)
    out.plan(_stage_shares(options), {sample.name: study.entries[n].input_bytes for n, sample in study.samples.items()})
    pipeline = check_pipeline(options, study, out, job)
    if pipeline.star and options.junctions == "pooled":
        digest = pipeline.star.pool_junctions([sample for sample in study.samples.values() if sample.lanes])
        pipeline.checkpoints.settings[stages.ALIGNMENT]["the pool of junctions"] = digest
    runs = _remaining_runs(study, pipeline, job)
    for run in runs.values():
        if run.remaining == [stages.FILTERING]:
            run.gather()
    call_variants(runs, _callable(_alignments(runs, options, study, pipeline, job), study, pipeline), out)
    for run in (runs[number] for number in study.failed if number in runs):
        job.world.once(partial(pipeline.checkpoints.retire, run.sample, run.remaining))
    if options.joint and pipeline.gatherer and study.samples:
        out.plan({JOINT_GENOTYPING: 1})
        genotyper = JointGenotyper(list(study.samples.values()), pipeline.gatherer, pipeline.checkpoints, job)
        genotyper.write_cohort(flag_settings(options, "combinegvcfs_args"), out.staging)
    calls = _write_summaries(options, study, pipeline, out, job)
    study.raise_failures(job)
    return calls


def _remaining_runs(study: Study, pipeline: Pipeline, job: Job) -> dict[int, SampleRun]:
    remaining = job.world.once(lambda: {n: pipeline.checkpoints.remaining(s) for n, s in study.samples.items()})
    news = defaultdict(list)
    for number, (left, changes, is_new) in remaining.items():
        if not is_new:
            cause = f"{' and '.join(changes)} changed, so redoing" if changes else "going on with"
            news[f"{cause} {', '.join(left)}" if left else "finished by an earlier run"].append(number)
    for what, numbers in news.items():
        job.progress.say(f"{study.names_of(numbers)}: {what}")
    job.progress.skip(study.samples[number].name for number, own in remaining.items() if not own.stages)
    return {n: SampleRun(study.samples[n], own.stages, pipeline, job) for n, own in remaining.items() if own.stages}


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
    def write_tables() -> dict[int, dict[str, Any]]:
        facts = {number: pipeline.checkpoints.facts_of(sample) for number, sample in study.samples.items()}
        write_call_tables(study, facts, pipeline.counter.rows if pipeline.counter else {}, pipeline.checkpoints, out)
        return facts

    facts = job.world.once(job.traced("write tables", write_tables))
    calls = {
        n: Calls(own.get("calls", 0), own.get("passing_calls", 0), own.get("pair_hmm", [])) for n, own in facts.items()
    }
    samples = {
        study.entries[number].name: {name: own[name] for name in ("quality_offset", "dropped_reads")}
        | {"calls": vars(calls[number])}
        for number, own in facts.items()
    }
    index = pipeline.star and pipeline.star.aligner.index.folder
    inputs = describe_inputs(options, study, job)
    out.write_run_files(
        {"tools": pipeline.versions, "options": vars(options), "inputs": inputs, "index": index, "samples": samples}
    )
    pair_hmm = sorted({name for own in calls.values() for name in own.pair_hmm})
    return Calls(sum(own.count for own in calls.values()), sum(own.passing for own in calls.values()), pair_hmm)


def _stage_shares(options: CallOptions) -> dict[str, float]:
    """Roughly their CPU seconds per million pairs, for the estimate of time left."""
    shares: dict[str, float] = (
        {"read alignments": 5} if options.bam else {"pass 1": 65, "insert junctions": 10, "pass 2": 75}
    )
    shares |= {"prepare": 10 if options.prepare == "native" else 150, "sort BAM": 5}
    if not options.stop_after:
        shares |= {"call": 70 if options.calling == "fast" else 250, "filter": 2}
    return shares
