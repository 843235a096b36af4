"""What a run of `call` has to do, from the list of its stages and what earlier runs have finished."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import cast

from mpirna.commands.checks import plan_call_resources
from mpirna.errors import MpirnaError
from mpirna.formats.state.markers import Settings, digest_of
from mpirna.genomics.junctions import novel_junctions
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import CallSetup
from mpirna.options.call import CallOptions
from mpirna.options.settings import file_settings, genome_settings
from mpirna.results import names
from mpirna.results.checkpoints import Checkpoint
from mpirna.results.known_inputs import sources_in
from mpirna.results.output_folder import OutputFolder
from mpirna.results.plan import Plan, changed_settings, work_in_words
from mpirna.results.tables import Facts
from mpirna.runner.run import Run, Stages
from mpirna.runner.stage import CohortStage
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
        self._merged_outputs = _merged_outputs(setup)
        self._wanted = {number: self._outputs_of(self._steps[number].inputs, number) for number in setup.study.samples}
        self._claim_names()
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

        def find(number: int) -> list[Kind]:
            remaining = of_samples[number].remaining(read_later)
            if {FirstPass, SecondPass} & {*remaining} and (gone := list(study.entries[number].archived)):
                work = _in_words(of_samples[number], remaining)
                raise MpirnaError(
                    f"{gone[0]}: No such file, but the reads are needed: {work}. "
                    "Restore it, or name the sample's BAM or gVCF file."
                )
            return remaining

        runs = {}
        for number, remaining in study.examine(find, job).items():
            place = of_samples[number].place
            place.outdated = of_samples[number].outdated(remaining)
            place.unwanted = [suffix for suffix in self.out.suffixes if suffix not in self._wanted[number]]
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
            cohort.place.outdated = cohort.outdated(remaining)
            cohort.place.more_sources = job.world.once(self._sources)
            Run(self.cohort(), cohort, remaining, self.stages, job).finish()
        self.finish_checks()  # For their warnings, if no sample has needed what they read.

    def begin_tables(self) -> None:
        """Set aside all results that this command has not given. For the first rank."""
        study = self.setup.study
        kept = {study.entries[number].name: self._kept_of(number) for number in self._tidied_samples()}
        has_cohort = self.setup.options.joint and study.samples
        self.out.begin_tables(kept, names.COHORT_FILES if has_cohort else (), self._sources())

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
        described = self.out.inputs.described
        common = genome_settings(options)
        by_options = {kind: kind.option_settings(options) for kind in self.stages.made}

        def own(sample: Sample, kind: Kind) -> Settings:
            return described(by_options[kind] | self.stages[kind].also_depends_on(sample))

        return {
            number: self._steps[number].checkpoints(
                self.out.place_of(sample), described(common | sample.identity), partial(own, sample)
            )
            for number, sample in self.setup.study.samples.items()
        }

    def _cohort(self, samples: dict[int, SampleSteps]) -> SampleSteps:
        def own(kind: Kind) -> Settings:
            stage = cast(CohortStage, self.stages[kind])
            made_from = self._made_from(CallShards if kind is GenotypeJointly else Gather, samples)
            return (
                self.out.inputs.described(kind.option_settings(self.setup.options) | stage.of_all_samples()) | made_from
            )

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
                sources.append((sample.name, self.out.inputs.described(sample.identity | of_gvcfs)))
        return {"the samples": digest_of(sources)}

    def _outputs_of(self, kinds: Iterable[Kind], number: int) -> list[str]:
        """Return the suffixes of the files that these stages give the sample."""
        sample = self.setup.study.samples[number]
        suffixes = (suffix for kind in kinds for suffix in kind.outputs if self.stages[kind].writes(suffix, sample))
        return names.without_other_indexes(suffixes, self.setup.genome)

    def _claim_names(self) -> None:
        entries = self.setup.study.entries
        of_samples = (
            names.result_name(entries[number].name, suffix)
            for number, suffixes in self._wanted.items()
            for suffix in suffixes
        )
        self.out.claim([*self._merged_outputs, *of_samples])

    def _sources(self) -> set[str]:
        """Return a digest for each file that the merged outputs are made from."""
        sources = sources_in(self.out.inputs.described(file_settings(self.setup.options)))
        for number, steps in self._of_good_samples().items():
            sources |= sources_in(self.out.inputs.described(self.setup.study.samples[number].identity))
            sources.update(*(checkpoint.sources for checkpoint in steps.checkpoints.values()))
        return sources

    def _tidied_samples(self) -> Iterable[int]:
        """Yield all samples but those whose folders stay as they are.

        One such sample is given as the gVCF in its own folder. Another has failed because its reads are gone.
        """
        for number, entry in enumerate(self.setup.study.entries):
            is_own_gvcf = entry.gvcf and names.result_name(entry.name, "g.vcf.gz") in self.out.inputs.names_in_out
            lacks_reads = entry.archived and number not in self.runs
            if not (is_own_gvcf or lacks_reads):
                yield number

    def _kept_of(self, number: int) -> list[str]:
        """Return the suffixes of the sample's results that hold. A failed sample keeps its finished stages."""
        if number in self.setup.study.samples:
            return self._wanted[number]
        checkpoints = self.runs[number].steps.checkpoints if number in self.runs else {}
        finished = (kind for kind, checkpoint in checkpoints.items() if kind.outputs and checkpoint.holds())
        return [suffix for kind in finished for suffix in kind.outputs if suffix in self._wanted[number]]

    def _tell(self) -> None:
        runs = self.runs.values()
        cohort = self._cohort(self._of_good_samples())
        of_cohort = cohort.remaining() if runs else []
        tidied = set(self._tidied_samples())
        plan = Plan(self.out)
        for number, run in self.runs.items():
            plan.add_work(
                run.sample.name, "given as a gVCF" if run.sample.gvcf else _in_words(run.steps, run.remaining)
            )
            renewed = {suffix: run.steps.checkpoints[kind].sources for kind in run.remaining for suffix in kind.outputs}
            if number in tidied:
                plan.add_sample(run.sample.name, self._wanted[number], renewed)
        if of_cohort:
            plan.add_work("The cohort", _in_words(cohort, of_cohort))
        self._settle_stale()
        finished = set(names.MERGED_OUTPUTS).difference(self.out.stale)
        plan.add_merged_outputs([*names.ALWAYS_WRITTEN, *self._merged_outputs], finished, self._sources())
        plan.tell(self.setup)
        work = {run.sample.name: self._shares(run.remaining, run.sample.input_bytes) for run in runs if run.remaining}
        self.setup.job.progress.plan(work | {"": self._shares(of_cohort, sum(run.sample.input_bytes for run in runs))})

    def _settle_stale(self) -> None:
        cohort = self._cohort(self._of_good_samples())
        keeps_cohort = self.setup.options.joint and FilterCohort not in cohort.remaining()
        self.out.stale = [name for name in names.MERGED_OUTPUTS if not (keeps_cohort and name in names.COHORT_FILES)]

    def _shares(self, remaining: list[Kind], size: int) -> dict[str, float]:
        return {kind.task: self.stages[kind].share * size for kind in remaining}


def _in_words(steps: SampleSteps, remaining: list[Kind]) -> str:
    checkpoints = [steps.checkpoints[kind] for kind in remaining if kind.marker]
    if any(map(CallShards.was_thinned, checkpoints)):
        others = [name for name in changed_settings(checkpoints) if name != "--calling"]
        also = f", and {' and '.join(others)} changed" if others else ""
        stages = ", ".join(checkpoint.stage for checkpoint in checkpoints)
        return f"an earlier release thinned the reads at deep sites{also}, so redoing {stages}"
    return work_in_words(checkpoints, steps.has_begun())


def _merged_outputs(setup: CallSetup) -> list[str]:
    """Return those that the options ask for."""
    options = setup.options
    wanted = [
        (names.GENE_TABLES, options.gene_counts),
        ([names.EXON_TABLE], options.exon_counts),
        (names.without_other_indexes(names.COHORT_FILES, setup.genome), options.joint),
        ([names.VARIANT_TABLE], options.annotate),
        ([names.IDENTITY_TABLE], options.identity),
    ]
    return [name for files, is_wanted in wanted if is_wanted for name in files]


def _with_older_journal(cohort: SampleSteps) -> SampleSteps:
    """Beside markers of version 1, an unfinished cohort's regions lie under the filters' settings."""
    if FilterCohort not in cohort.checkpoints:
        return cohort
    older, journal = cohort.checkpoints[FilterCohort].journal, cohort.checkpoints[GenotypeJointly].journal
    if older.exists() and not journal.exists():
        older.rename(journal)
    return cohort
