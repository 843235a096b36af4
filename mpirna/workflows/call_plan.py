"""What a run of `call` has to do, given what earlier runs have finished."""

from collections import defaultdict

from mpirna.workflows import stages
from mpirna.workflows.call_check import Pipeline
from mpirna.workflows.call_options import CallOptions
from mpirna.workflows.dry_run import show_plan
from mpirna.workflows.job import Job
from mpirna.workflows.joint import STAGE as JOINT_GENOTYPING
from mpirna.workflows.sample_run import SampleRun
from mpirna.workflows.study import Study


def show_call_plan(options: CallOptions, study: Study, pipeline: Pipeline, job: Job) -> None:
    def work() -> dict[str, list[int]]:
        by_stages, checkpoints = defaultdict(list), pipeline.checkpoints
        for number, sample in study.samples.items():
            left = checkpoints.wanted() if options.force else checkpoints.remaining(sample).stages
            names = ["reading alignments" if sample.aligned and own == stages.ALIGNMENT else own for own in left]
            by_stages[", ".join(names) or "finished by an earlier run"].append(number)
        return by_stages | {JOINT_GENOTYPING: list(study.samples) * options.joint}

    show_plan(study, pipeline.versions, pipeline.index, job.world.once(work), job)


def remaining_runs(study: Study, pipeline: Pipeline, job: Job) -> dict[int, SampleRun]:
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


def stage_shares(options: CallOptions) -> dict[str, float]:
    """Roughly their CPU seconds per million pairs, for the estimate of time left."""
    shares: dict[str, float] = (
        {"read alignments": 5} if options.bam else {"pass 1": 65, "insert junctions": 10, "pass 2": 75}
    )
    shares |= {"prepare": 10 if options.prepare == "native" else 150, "sort BAM": 5}
    if not options.stop_after:
        shares |= {"call": 70 if options.calling == "fast" else 250, "filter": 2}
    return shares
