"""What a run of `call` has to do, given what earlier runs have finished."""

from collections.abc import Mapping

from mpirna.workflows import stages
from mpirna.workflows.call_checkpoints import Checkpoints, Remaining
from mpirna.workflows.call_options import CallOptions
from mpirna.workflows.job import Job
from mpirna.workflows.joint import STAGE as JOINT_GENOTYPING
from mpirna.workflows.joint import cohort_changes, cohort_settings
from mpirna.workflows.plan import ALWAYS_WRITTEN, FINISHED, Plan
from mpirna.workflows.sample import Sample
from mpirna.workflows.settings import flag_settings
from mpirna.workflows.study import Study

_COHORT = [name for name in stages.MERGED_OUTPUTS if name.startswith("cohort")]


def plan_call(
    options: CallOptions, study: Study, checkpoints: Checkpoints, job: Job
) -> tuple[Plan, Mapping[int, Remaining]]:
    settings = flag_settings(options, "combinegvcfs_args") | cohort_settings(list(study.samples.values()), checkpoints)
    changes = job.world.once(lambda: cohort_changes(settings, checkpoints))
    is_genotyped = options.joint and changes != []
    remaining = study.examine(lambda number: checkpoints.remaining(study.samples[number], is_genotyped), job)

    def make() -> Plan:
        plan = Plan(checkpoints.out, study, written=_merged_outputs(options, is_genotyped))
        for number, own in remaining.items():
            sample = study.samples[number]
            plan.work[_in_words(own, sample)].append(number)
            if own.stages:
                written = [suffix for suffix in _suffixes(own.stages) if _is_written(suffix, sample, options)]
                plan.add_files(number, _suffixes(checkpoints.outdated(sample, own.stages)), written)
        if is_genotyped:
            plan.work[JOINT_GENOTYPING] = list(study.samples)
        if is_genotyped or plan.has_other_samples() or any(own.stages for own in remaining.values()):
            keeps_cohort = not is_genotyped and changes is not None and "the samples" not in changes
            plan.stale = [name for name in stages.MERGED_OUTPUTS if not (keeps_cohort and name in _COHORT)]
        return plan

    return job.world.once(make), remaining


def _in_words(remaining: Remaining, sample: Sample) -> str:
    names = ["reading alignments" if sample.aligned and own == stages.ALIGNMENT else own for own in remaining.stages]
    if not names or remaining.is_new:
        return ", ".join(names) or FINISHED
    cause = f"{' and '.join(remaining.changes)} changed, so redoing" if remaining.changes else "going on with"
    return f"{cause} {', '.join(names)}"


def _suffixes(names: list[str]) -> list[str]:
    return [suffix for name in names for suffix in stages.STAGES[name].outputs.split()]


def _is_written(suffix: str, sample: Sample, options: CallOptions) -> bool:
    if suffix in stages.STAGES[stages.ALIGNMENT].outputs.split():
        return bool(sample.lanes)
    return options.gvcf if suffix.startswith("g.vcf") else suffix != "recal.table" or bool(options.known_sites)


def _merged_outputs(options: CallOptions, is_genotyped: bool) -> list[str]:
    names = [*ALWAYS_WRITTEN, *(_COHORT if is_genotyped else [])]
    names += ["counts.csv", "counts.h5ad", "counts.summary"] if options.gene_counts else []
    return [*names, "exon_counts.csv"] if options.exon_counts else names


def stage_shares(options: CallOptions) -> dict[str, float]:
    """Roughly their CPU seconds per million pairs, for the estimate of time left."""
    shares: dict[str, float] = (
        {"read alignments": 5} if options.bam else {"pass 1": 65, "insert junctions": 10, "pass 2": 75}
    )
    shares |= {"prepare": 10 if options.prepare == "native" else 150, "sort BAM": 5}
    if not options.stop_after:
        shares |= {"call": 70 if options.calling == "fast" else 250, "filter": 2}
    return shares
