"""What a run of `call` has to do, from the list of its stages and what earlier runs have finished."""

from collections.abc import Callable
from functools import partial
from typing import cast

from mpirna.commands.checks import plan_call_resources
from mpirna.errors import MpirnaError
from mpirna.formats.state.markers import Settings, digest_of
from mpirna.genomics.junctions import novel_junctions
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import CallSetup
from mpirna.options.call import CallOptions
from mpirna.options.settings import genome_settings
from mpirna.results.checkpoints import Checkpoint, Place
from mpirna.results.output_folder import (
    COHORT_FILES,
    GENE_TABLES,
    IDENTITY_TABLE,
    LIBRARY_FILES,
    MERGED_OUTPUTS,
    VARIANT_TABLE,
    OutputFolder,
)
from mpirna.results.plan import Plan, work_in_words
from mpirna.results.tables import Facts
from mpirna.runner.run import Run, Stages
from mpirna.runner.stage import CohortStage, SampleStage
from mpirna.runner.steps import Kind, SampleSteps, Steps
from mpirna.stages.align import FirstPass, PoolJunctions, SecondPass
from mpirna.stages.alleles import CompareSamples
from mpirna.stages.counts import CountFragments
from mpirna.stages.products import Cohort, Member
from mpirna.stages.variants import CallShards, FilterCohort, Gather, GenotypeJointly


class CallPlan:
    """Making it checks every stage. `runs` then has a Run for each sample, with what remains of it."""

    def __init__(
        self,
        call_sample: Callable[[Sample, CallOptions, Steps], None],
        call_cohort: Callable[[CallOptions, Steps], None],
        setup: CallSetup,
        out: OutputFolder,
    ) -> None:
        self.setup, self.out, self.stages = setup, out, Stages(setup)
        self._steps, self._cohort_steps = {number: Steps() for number in setup.study.samples}, Steps()
        for number, sample in setup.study.samples.items():
            call_sample(sample, setup.options, self._steps[number])
        call_cohort(setup.options, self._cohort_steps)
        for kind in (kind for steps in (*self._steps.values(), self._cohort_steps) for kind in steps.inputs):
            _ = self.stages[kind]
        if setup.has_fastq and not setup.options.index:
            self.finish_checks()  # Building an index is long, and a bad file should not wait for it.
        plan_call_resources(setup)
        self.runs = self._find_remaining()

    def revise(self) -> None:
        """Once pooled junctions are known, less may remain, and less is stale. Collective."""
        self.runs = self._find_remaining()
        self.setup.job.world.once(self._settle_stale)

    def _find_remaining(self) -> dict[int, Run]:
        study, job = self.setup.study, self.setup.job
        of_samples = self._with_checkpoints()
        if PoolJunctions in self.stages.made:
            first_passes = [own.checkpoints[FirstPass] for own in of_samples.values() if FirstPass in own.checkpoints]
            self.stages[PoolJunctions].pool(first_passes)
            of_samples = self._with_checkpoints()
        read_later: set[Kind] = {CountFragments}
        if job.world.once(lambda: {GenotypeJointly, CompareSamples} & {*self._cohort(of_samples).remaining()}):
            read_later.add(Gather)

        def find(number: int) -> tuple[list[Kind], dict[str, tuple[str, ...]]]:
            remaining = of_samples[number].remaining(read_later)
            if {FirstPass, SecondPass} & {*remaining} and (gone := list(study.entries[number].archived)):
                work = _in_words(of_samples[number], remaining)
                raise MpirnaError(
                    f"{gone[0]}: No such file, but the reads are needed: {work}. "
                    "Restore it, or name the sample's BAM or gVCF file."
                )
            return remaining, of_samples[number].outdated(remaining, SampleStage.kinds())

        runs = {}
        for number, (remaining, outdated) in study.examine(find, job).items():
            of_samples[number].place.outdated = outdated
            runs[number] = Run(study.samples[number], of_samples[number], remaining, self.stages, job)
        return runs

    def tell(self) -> None:
        """Also settles the merged outputs that go, and the shares of the progress. Collective."""
        self.setup.job.gather_warnings()
        self.setup.job.world.once(self._tell)

    def run_cohort(self) -> None:
        """Collective."""
        job, cohort = self.setup.job, self._cohort(self._of_good_samples())
        if cohort.checkpoints and self.setup.study.samples:
            remaining = job.world.once(lambda: _with_older_journal(cohort).remaining())
            cohort.place.outdated = cohort.outdated(remaining, ())
            Run(self.cohort(), cohort, remaining, self.stages, job).finish()
        self.finish_checks()  # For their warnings, if no sample has needed what they read.

    def finish_checks(self) -> None:
        for stage in self.stages.made.values():
            stage.finish_checks()

    def checkpoints_of(self, kind: Kind) -> dict[int, Checkpoint]:
        return {
            number: own.checkpoints[kind] for number, own in self._of_good_samples().items() if kind in own.checkpoints
        }

    def cohort(self) -> Cohort:
        return Cohort(list(map(self._member, self.setup.study.samples)))

    def cohort_checkpoint(self, kind: Kind) -> Checkpoint:
        return self._cohort(self._of_good_samples()).checkpoints[kind]

    def facts_of(self, number: int) -> Facts:
        run = self.runs[number]
        kept = (own for kind, own in run.steps.checkpoints.items() if kind.marker and not kind.only_serves_others)
        facts = {name: value for own in kept for name, value in own.require(reads_all=False).facts.items()}
        if run.sample.lanes and "novel_junctions" not in facts:  # From markers of version 1.
            facts["novel_junctions"] = novel_junctions(run.steps.place.result("pass1.SJ.out.tab").read_text())
        return facts

    def _member(self, number: int) -> Member:
        sample, steps = self.runs[number].sample, self.runs[number].steps
        return Member(sample.name, number, sample.gvcf or steps.place.result("g.vcf.gz"), steps.checkpoints.get(Gather))

    def _of_good_samples(self) -> dict[int, SampleSteps]:
        return {number: self.runs[number].steps for number in self.setup.study.samples}

    def _with_checkpoints(self) -> dict[int, SampleSteps]:
        options = self.setup.options
        common, by_options = (
            genome_settings(options),
            {kind: kind.option_settings(options) for kind in self.stages.made},
        )

        def own(sample: Sample, kind: Kind) -> Settings:
            return by_options[kind] | self.stages[kind].also_depends_on(sample)

        return {
            number: self._steps[number].checkpoints(
                self.out.place_of(sample), common | sample.identity, partial(own, sample)
            )
            for number, sample in self.setup.study.samples.items()
        }

    def _cohort(self, samples: dict[int, SampleSteps]) -> SampleSteps:
        def own(kind: Kind) -> Settings:
            stage = cast(CohortStage, self.stages[kind])
            made_from = self._made_from(CallShards if kind is GenotypeJointly else Gather, samples)
            return kind.option_settings(self.setup.options) | stage.of_all_samples() | made_from

        return self._cohort_steps.checkpoints(self.out.place_of_cohort(), {}, own)

    def _made_from(self, kind: Kind, samples: dict[int, SampleSteps]) -> Settings:
        """For a stage of the cohort that reads all samples' results of that `kind`."""
        setup, sources = self.setup, []
        # A sample that came as a gVCF has no checkpoint to carry these.
        of_gvcfs = genome_settings(setup.options) | setup.version_of("GATK")
        of_gvcfs |= CallShards.option_settings(setup.options) | kind.option_settings(setup.options)
        for number, steps in samples.items():
            if checkpoint := steps.checkpoints.get(kind):
                sources.append((steps.place.name, checkpoint.settings))
            elif (sample := setup.study.samples.get(number)) and sample.gvcf:
                sources.append((sample.name, sample.identity | of_gvcfs))
        return {"the samples": digest_of(sources)}

    def _holds_these_samples(self, cohort: Place, samples: dict[int, SampleSteps]) -> bool:
        """Whether cohort.vcf.gz agrees with this run, which need not ask for it."""
        marker = cohort.markers.read(FilterCohort.marker)
        return bool(marker and self._made_from(Gather, samples).items() <= marker.settings.items())

    def _tell(self) -> None:
        options, runs, cohort = self.setup.options, self.runs.values(), self._cohort(self._of_good_samples())
        of_cohort = cohort.remaining() if runs else []
        plan = Plan(self.out, _merged_outputs(options, FilterCohort in of_cohort))
        for run in runs:
            plan.add_work(
                run.sample.name, "given as a gVCF" if run.sample.gvcf else _in_words(run.steps, run.remaining)
            )
            written = {
                own for kind in run.remaining for own in kind.outputs if self.stages[kind].writes(own, run.sample)
            }
            plan.add_outdated(run.steps.place, written)
        if of_cohort:
            plan.add_work("The cohort", _in_words(cohort, of_cohort))
        self._settle_stale()
        plan.tell(self.setup)
        work = {run.sample.name: self._shares(run.remaining, run.sample.input_bytes) for run in runs if run.remaining}
        self.setup.job.progress.plan(work | {"": self._shares(of_cohort, sum(run.sample.input_bytes for run in runs))})

    def _settle_stale(self) -> None:
        runs, samples = self.runs.values(), self._of_good_samples()
        cohort = self._cohort(samples)
        redoes_cohort = bool(runs and FilterCohort in cohort.remaining())
        is_new = any(run.remaining for run in runs) or self.out.samples() != [run.sample.name for run in runs]
        stays = COHORT_FILES if not redoes_cohort and self._holds_these_samples(cohort.place, samples) else ()
        self.out.stale = [name for name in MERGED_OUTPUTS if (redoes_cohort or is_new) and name not in stays]

    def _shares(self, remaining: list[Kind], size: int) -> dict[str, float]:
        return {kind.task: self.stages[kind].share * size for kind in remaining}


def _in_words(steps: SampleSteps, remaining: list[Kind]) -> str:
    checkpoints = [steps.checkpoints[kind] for kind in remaining if kind.marker]
    if any(map(CallShards.was_thinned, checkpoints)):
        stages = ", ".join(checkpoint.stage for checkpoint in checkpoints)
        return f"an earlier release thinned the reads at deep sites, which changed calls, so redoing {stages}"
    return work_in_words(checkpoints, steps.has_begun())


def _merged_outputs(options: CallOptions, writes_cohort: bool) -> list[str]:
    wanted = [
        (GENE_TABLES, options.gene_counts),
        (("exon_counts.csv",), options.exon_counts),
        (COHORT_FILES, writes_cohort),
        ((VARIANT_TABLE,), options.annotate),
        ((IDENTITY_TABLE,), options.identity),
        (LIBRARY_FILES, True),
    ]
    return [name for names, is_wanted in wanted if is_wanted for name in names]


def _with_older_journal(cohort: SampleSteps) -> SampleSteps:
    """Beside markers of version 1, an unfinished cohort's regions lie under the filters' settings."""
    if FilterCohort not in cohort.checkpoints:
        return cohort
    older, journal = cohort.checkpoints[FilterCohort].journal, cohort.checkpoints[GenotypeJointly].journal
    if older.exists() and not journal.exists():
        older.rename(journal)
    return cohort
