"""The course of `call` and of `count`, from their options to their last file."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from mpirna.engine import merging
from mpirna.engine.graph import Kind
from mpirna.engine.merging import Findings, Merging
from mpirna.engine.plan import Command, Plan, remaining_in_words
from mpirna.engine.stage import CohortStage, Stage
from mpirna.inputs.setup import RunSetup
from mpirna.options.common import ReadOptions
from mpirna.results import names
from mpirna.results.announcement import Announcement
from mpirna.results.output_folder import OutputFolder
from mpirna.results.run_files import write_run_files
from mpirna.results.tables import Facts
from mpirna.runtime.job import Job

T = TypeVar("T")


def run_command(
    command: Command, options: ReadOptions, job: Job, sum_up: Callable[[Mapping[int, Facts], RunSetup[Any]], T]
) -> T | None:
    """Run it on all ranks. Return what `sum_up` makes of the samples' facts on the first, or None after a dry run."""
    out = OutputFolder(options, command.name, _all_suffixes(), _all_merged_outputs(), job)
    setup = command.check(options, out, job)
    plan = Plan(command, setup, out)
    job.gather_warnings()
    job.world.once(lambda: _announce(plan))
    if options.dry_run:
        setup.study.raise_failures(job, "The others would be done.")
        return None

    command.run_groups(plan)
    setup.study.fail_all(job.world.once(lambda: _late_failures(plan)))
    plan.run_cohort()

    job.progress.focus_on("")
    findings = job.traced(merging.TASK, Merging(plan).write)() if job.world.is_first else Findings({}, {}, "")
    summary = job.world.once(lambda: sum_up(findings.facts, setup))
    write_run_files(findings.recorded, findings.methods, setup, out)
    setup.study.raise_failures(job)
    return summary


def _all_suffixes() -> list[str]:
    """Return the suffixes of all files that any stage can give a sample, whether or not this run has the stage."""
    kinds = (kind for kind in Stage.kinds() if not issubclass(kind, CohortStage))
    return list(dict.fromkeys(suffix for kind in kinds for suffix in kind.outputs))


def _all_merged_outputs() -> list[str]:
    of_stages = sorted(name for kind in Stage.kinds() for name in kind.merged_outputs)
    return list(dict.fromkeys([*names.RUN_FILES, names.QC_TABLE, *of_stages, *names.QC_FILES]))


def _announce(plan: Plan) -> None:
    """Tell the user what the run will do, replace and move, and give the progress its shares."""
    study = plan.setup.study
    announcement = Announcement(plan.out)
    tidied = set(plan.tidied_samples())
    for number, remaining in plan.remaining.items():
        sample = study.samples[number]
        steps = plan.steps[number]
        announcement.add_work(sample.name, "given as a gVCF" if sample.gvcf else remaining_in_words(steps, remaining))
        renewed = {suffix: steps.checkpoints[kind].sources for kind in remaining for suffix in kind.outputs}
        if number in tidied:
            announcement.add_sample(sample.name, plan.wanted[number], renewed)

    cohort = plan.cohort()
    of_cohort = cohort.remaining() if study.samples else []
    if of_cohort:
        announcement.add_work("The cohort", remaining_in_words(cohort, of_cohort))

    plan.settle_stale()
    finished = plan.finished_cohort_files()
    if not (plan.runs or of_cohort):
        finished += Merging(plan).finished_tables()
    announcement.add_merged_outputs([*names.ALWAYS_WRITTEN, *plan.merged_names], finished, plan.sources())
    announcement.tell(plan.setup)

    shares = {run.name: _shares(plan, run.remaining, run.input_bytes) for run in plan.runs}
    all_bytes = sum(sample.input_bytes for sample in study.samples.values())
    plan.setup.job.progress.plan(shares | {"": _shares(plan, of_cohort, all_bytes) | {merging.TASK: 1}})


def _shares(plan: Plan, remaining: Sequence[Kind], input_bytes: int) -> dict[str, float]:
    return {kind.task: plan.stages[kind].progress_share * input_bytes for kind in remaining}


def _late_failures(plan: Plan) -> dict[int, object]:
    failures: dict[int, object] = {}
    for kind, checkpoints in plan.checkpoints_by_stage(with_cohort=False).items():
        failures |= plan.stages[kind].failures(checkpoints)
    return failures
