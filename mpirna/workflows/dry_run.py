"""`--dry-run`: what a run would do, once all its checks have passed."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from mpirna.workflows.job import Job
from mpirna.workflows.memory import gib
from mpirna.workflows.study import Study


def show_plan(
    study: Study, versions: Mapping[str, str], index: Path | None, work: Mapping[str, list[int]], job: Job
) -> None:
    """`work` has the samples for each list of stages."""

    def lines() -> Iterable[str]:
        size = sum(study.entries[number].input_bytes for number in study.samples)
        yield f"Samples: {len(study.samples):,}, with {gib(size)} of input"
        yield from (f"  {study.names_of(numbers)}: {stages}" for stages, numbers in work.items() if numbers)
        yield f"Tools: {', '.join(f'{tool} {version}' for tool, version in versions.items()) or 'none'}"
        if any(sample.lanes for sample in study.samples.values()):
            yield f"Index: {index or 'to be built first. Its size is estimated'}"
        yield f"Ranks: {job.world.size} on {len(job.world.nodes)} node(s)"
        yield from job.roles.summary
        yield "Nothing was written. Without --dry-run, this plan is carried out."

    job.world.once(lambda: print(*lines(), sep="\n", flush=True))
    study.raise_failures(job, "The others would be done.")
