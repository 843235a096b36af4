"""The second half of --transcripts: from each sample's classes to its quant.sf, and to replicates of that."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

from mpirna.engine.group import Group
from mpirna.engine.stage import Checkpoints, GroupStage
from mpirna.formats import salmon, zstd
from mpirna.formats.files import refreshed
from mpirna.formats.state.markers import Marker, Settings
from mpirna.genomics.transcripts.abundance import FragmentLength, Library, Model
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import RunSetup
from mpirna.options.common import ReadOptions
from mpirna.report.citations import cited
from mpirna.report.methods import strandedness_in_words
from mpirna.results import transcript_tables
from mpirna.results.checkpoints import Checkpoint
from mpirna.results.tables import Facts, Tables
from mpirna.stages.transcripts.collecting import each_of, save_staged
from mpirna.stages.transcripts.fitting import IS_THREE_PRIME, FitTranscripts, classes_of
from mpirna.stages.transcripts.strands import own_decision, strand_settings

_QUANT = "./quant.sf"
_LOW_SHARE = 0.05
"""A sample gets a warning if its transcripts have fewer reads than this share of its uniquely mapped ones."""
_DETECTED_READS = 0.5
"""A transcript counts as detected if its reads round to one or more."""


class _Fitted(NamedTuple):
    library: Library
    model: Model

    @property
    def facts(self) -> dict[str, str]:
        return {"length_correction": "on" if self.library.corrects_length else "off"}


class _Modelling(GroupStage):
    """A stage that works with each sample's model. Its input is the group of FitTranscripts."""

    def __init__(self, setup: RunSetup[Any]) -> None:
        super().__init__(setup)
        self._transcripts = setup.transcripts
        self._correction = ""
        """The length correction of all samples, which is "on" or "off", or nothing until it can be decided."""

    @staticmethod
    def depends_on(options: ReadOptions) -> tuple[object, ...]:
        return options.fragment_length, options.length_correction

    def also_depends_on(self, sample: Sample) -> Settings:
        return strand_settings(sample.number, self._setup)

    def learn_from(self, checkpoints: Mapping[int, Mapping[str, Checkpoint]]) -> bool:
        """Decide on the length correction by a vote, once all samples have their classes.

        Until then each sample follows its own reads. One that is outvoted is estimated again.
        """

        def decide() -> str:
            fitted = [
                by_marker[FitTranscripts.marker] for by_marker in checkpoints.values() if self.marker in by_marker
            ]
            if not all(checkpoint.holds() for checkpoint in fitted):
                return ""
            votes = Counter(checkpoint.require(reads_all=False).facts[IS_THREE_PRIME] for checkpoint in fitted)
            return "off" if votes[True] > votes[False] else "on"

        given = self._setup.options.length_correction
        self._correction = self._job.world.once(decide) if given == "auto" else given
        return False

    def what_is_lacking(self, sample: Sample, marker: Marker) -> str:
        is_outvoted = self._correction not in ("", marker.facts["length_correction"])
        return "the length correction" if is_outvoted else ""

    def _strandedness_in(self, fitting: Group) -> dict[int, str]:
        """Return each sample's strandedness. Collective."""

        def decide() -> dict[int, str]:
            facts = {
                sample.number: fitting.checkpoints[sample.number].require(reads_all=False).facts
                for sample in fitting.samples
            }
            return {number: own_decision(number, found, self._setup).strandedness for number, found in facts.items()}

        return self._job.world.once(decide)

    def _fitted(self, sample: Sample, strandedness: str, fitting: Group) -> _Fitted:
        options = self._setup.options
        classes = classes_of(fitting.checkpoints[sample.number])
        corrects_length = self._correction == "on" if self._correction else not classes.are_of_three_prime_ends
        given_length = None if sample.is_paired else options.fragment_length
        library = Library(strandedness, sample.is_paired, corrects_length, given_length or FragmentLength())
        return _Fitted(library, Model(classes, self._transcripts.lengths, library))


class EstimateTranscripts(_Modelling):
    """One rank estimates each sample."""

    name = "the transcripts"
    task = "estimate transcripts"
    progress_share = 1
    marker = "transcripts"
    outputs = (_QUANT,)
    merged_outputs = transcript_tables.TABLES
    qc_columns = ("transcript_reads", "transcripts_detected", "transcript_strandedness", "length_correction")
    is_checked_in_full = True

    def __init__(self, setup: RunSetup[Any]) -> None:
        super().__init__(setup)
        if setup.options.fragment_length and all(sample.is_paired for sample in setup.study.samples.values()):
            setup.job.progress.warn("--fragment-length can have no effect, since pairs show their own lengths.")

    def merged_names(self) -> Sequence[str]:
        return transcript_tables.names_for(len(self._study.entries))

    def run_group(self, group: Group, fitting: Group) -> None:
        strandedness = self._strandedness_in(fitting)

        def estimate(sample: Sample) -> Facts:
            fitted = self._fitted(sample, strandedness[sample.number], fitting)
            library, model = fitted
            reads = model.estimate()
            quant = salmon.Quant(model.effective_lengths, model.tpm_of(reads), reads)
            path = group.checkpoints[sample.number].destination.staged(_QUANT)
            quant.write(path, self._transcripts.names.transcripts, self._transcripts.lengths)
            return {
                "transcript_reads": model.fragments,
                "transcripts_detected": int((reads >= _DETECTED_READS).sum()),
                "transcript_strandedness": library.strandedness,
                **fitted.facts,
            }

        facts = each_of(group.samples, estimate, self.task, self._job)
        save_staged(self, group, {sample.number: found for sample, found in zip(group.samples, facts, strict=True)})

    def facts(self, checkpoints: Checkpoints, earlier: Mapping[int, Facts]) -> Mapping[int, Facts]:
        facts = super().facts(checkpoints, earlier)
        options = self._setup.options
        samples = self._study.samples
        uncorrected = [number for number, found in facts.items() if found["length_correction"] == "off"]
        if options.length_correction == "auto":
            warning = (
                "most samples' reads lie at the genes' 3' ends, so the transcripts' counts are not divided by length. "
                "To have them divided, give --length-correction on"
            )
            self._study.warn_of_setting(uncorrected, warning, self._job)
        if not options.fragment_length:
            single = [number for number in facts.keys() - uncorrected if not samples[number].is_paired]
            warning = "single reads, whose fragments are taken to have 250 ± 25 bases (see --fragment-length)"
            self._study.warn_of_setting(sorted(single), warning, self._job)
        mapped = {number: earlier[number]["uniquely_mapped"] for number in facts}
        unfitting = [number for number in facts if facts[number]["transcript_reads"] < _LOW_SHARE * mapped[number]]
        warning = "hardly any read fits a transcript. Check --gtf, the strandedness, and that pairs have both mates"
        self._study.warn_about(unfitting, warning, self._job)
        return facts

    def write_merged(self, checkpoints: Checkpoints, tables: Tables) -> None:
        names = [self._study.entries[number].name for number in checkpoints]
        files = (checkpoint.destination.result(_QUANT) for checkpoint in checkpoints.values())
        transcript_tables.write_tables(
            names, map(salmon.Quant.read, map(refreshed, files)), self.merged_names(), self._transcripts, tables.out
        )

    def methods(self, facts: Mapping[int, Facts]) -> str:
        strands = strandedness_in_words(found["transcript_strandedness"] for found in facts.values())
        sentence = (
            "Transcript abundances were estimated from the alignments by variational Bayesian expectation "
            f"maximisation, with mpirna's implementation of the model of {cited('Salmon')} and without bias "
            f"correction, treating the libraries as {strands}."
        )
        if any(found["length_correction"] == "off" for found in facts.values()):
            sentence += " Abundances were not corrected for transcript length."
        return sentence


class Bootstrap(_Modelling):
    """All ranks share the replicates, and then one rank joins each sample's."""

    name = "the bootstraps"
    task = "bootstrap"
    progress_share = 3
    marker = "bootstraps"
    outputs = (salmon.COMMAND_INFO, salmon.META_INFO, salmon.REPLICATES, salmon.REPLICATE_NAMES)

    @staticmethod
    def depends_on(options: ReadOptions) -> tuple[object, ...]:
        return *_Modelling.depends_on(options), options.bootstraps

    def run_group(self, group: Group, fitting: Group) -> None:
        strandedness = self._strandedness_in(fitting)
        replicates = range(self._setup.options.bootstraps)
        samples = {sample.number: sample for sample in group.samples}
        destinations = {number: group.checkpoints[number].destination for number in samples}
        fitted_of = lru_cache(1)(lambda number: self._fitted(samples[number], strandedness[number], fitting))

        def draw(task: tuple[int, int]) -> tuple[int, Facts]:
            number, replicate = task
            reads = fitted_of(number).model.bootstrap(replicate)
            destinations[number].staged(f"replicate{replicate}").write_bytes(zstd.compress(reads.tobytes()))
            return number, fitted_of(number).facts

        def join(number: int) -> None:
            staged = destinations[number].staged
            files = [refreshed(staged(f"replicate{replicate}")) for replicate in replicates]
            contents = (zstd.decompress_checked(file.read_bytes(), file) for file in files)
            salmon.write_replicates(staged, contents, self._transcripts.names.transcripts)
            for file in files:
                file.unlink()

        facts = dict(each_of(list(product(samples, replicates)), draw, self.task, self._job))
        each_of(list(samples), join, self.task, self._job)
        save_staged(self, group, facts)

    def methods(self, facts: Mapping[int, Facts]) -> str:
        replicates = self._setup.options.bootstraps
        return f"The uncertainty of these estimates was assessed with {replicates:,} bootstrap replicates."
