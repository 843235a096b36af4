"""Before any work: the tools, samples and genes of a `count` run, with all their problems in one list."""

import operator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from mpirna.errors import MpirnaError, Problems, UsageError
from mpirna.formats.sample_sheet import LaneEntry, SampleEntry, read_sample_sheet
from mpirna.genomics.genes import Genes
from mpirna.tools.counter import AlignerCounter, BaseCounter
from mpirna.tools.gatk_program import GatkProgram
from mpirna.workflows.intake import check_inputs
from mpirna.workflows.job import Job
from mpirna.workflows.options import CountOptions
from mpirna.workflows.programs import make_tool
from mpirna.workflows.sample import Sample

NAMES_IN_A_WARNING = 5


@dataclass(frozen=True)
class Study:
    """A sample's number is its place in `entries`."""

    entries: list[SampleEntry]
    genes: Genes
    samples: dict[int, Sample]
    """Those that have not failed."""
    failed: dict[int, str]

    def fail(self, number: int, message: str) -> None:
        self.samples.pop(number, None)
        self.failed.setdefault(number, message)

    def warn_about(self, numbers: list[int], what: str, job: Job) -> None:
        if numbers:
            names = ", ".join(self.entries[number].name for number in numbers[:NAMES_IN_A_WARNING])
            more = len(numbers) - NAMES_IN_A_WARNING
            job.progress.warn(f"{names}{f' and {more:,} more' * (more > 0)}: {what}.")


def check_study(options: CountOptions, staging: Path, job: Job) -> Study:
    entries, genes = job.world.once(job.traced("check", lambda: _read_inputs(options, job)))
    samples, failed = job.traced("check", lambda: _inspect(entries, options.quality_offset, staging, job))()
    if not options.keep_going:
        Problems(map(MpirnaError, failed.values())).raise_any()
    return Study(entries, genes, samples, failed)


def _read_inputs(options: CountOptions, job: Job) -> tuple[list[SampleEntry], Genes]:
    problems, genes, counter = Problems(), Genes(), None
    with problems.noting():
        make_tool("aligner", options.aligner, options, job)
    with problems.noting():
        counter = make_tool("counter", options.counter, options, job)
        if isinstance(counter, AlignerCounter) and counter.aligner != options.aligner:
            raise UsageError(f"--counter {options.counter} needs --aligner {counter.aligner}, which keeps its counts.")
    if options.rna_metrics:
        with problems.noting():
            GatkProgram.find(options.gatk, options.java, job.launcher)
    entries = [SampleEntry(options.sample, [LaneEntry(tuple(options.reads))])] * bool(options.reads)
    if options.samples:
        with problems.noting():
            entries = read_sample_sheet(options.samples, problems)
    reads = [file for entry in entries for lane in entry.lanes for file in lane.files]
    check_inputs([*options.reference_files(), *reads], options.preprocess, problems)
    if options.gtf.exists():
        wanted = counter or BaseCounter
        with problems.noting():
            genes = Genes.read(options.gtf, wanted.feature_types, wanted.attribute)
    problems.raise_any()
    return entries, genes


def _inspect(
    entries: list[SampleEntry], quality_offset: int | None, staging: Path, job: Job
) -> tuple[dict[int, Sample], dict[int, str]]:
    """The ranks share the looking at every file's first reads."""
    world, samples, failed = job.world, [], []
    first_groups = [0, *accumulate(len(entry.lanes) for entry in entries)]
    for number in range(world.rank, len(entries), world.size):
        world.alarms.check()
        try:
            samples.append((number, Sample.inspect(entries[number], first_groups[number], quality_offset, staging)))
        except MpirnaError as error:
            failed.append((number, f"sample {entries[number].name}: {error}"))
    return dict(sorted(world.combine(samples, operator.add))), dict(sorted(world.combine(failed, operator.add)))
