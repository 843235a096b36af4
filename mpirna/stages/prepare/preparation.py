"""The three stages that prepare reads for calling. `--prepare` chooses the engine that does their work."""

from collections.abc import Mapping

from mpirna.engine.stage import SampleStage
from mpirna.formats.records import Records
from mpirna.formats.state.markers import Settings
from mpirna.genomics.preparation.duplicates import Duplicates, flag_duplicates
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import CallSetup
from mpirna.options.call import CallOptions
from mpirna.report.citations import citation_of
from mpirna.report.methods import file_names
from mpirna.results.checkpoints import Checkpoint
from mpirna.results.tables import Facts
from mpirna.stages.prepare.native import NativeEngine
from mpirna.stages.prepare.stock import StockEngine
from mpirna.stages.products import Alignments, Marked, Pieces, Recalibrator
from mpirna.stages.umis import UMI_METHODS, find_umi_duplicates, umi_settings

_TABLE = "recal.table"


class _Preparation(SampleStage):
    """The base class of the three stages, which holds the engine."""

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._by_gatk = setup.options.prepare == "gatk"
        self._engine = (
            StockEngine(setup.gatk, setup.genome, setup.job) if self._by_gatk else NativeEngine(setup.genome, setup.job)
        )
        self._version = setup.version_of("GATK") if self._by_gatk else {}
        self.progress_share = 50 if self._by_gatk else 3

    def _done_with(self, tools: str) -> str:
        """Return the end of a sentence of methods, which says whether GATK's `tools` or mpirna did the work."""
        if self._by_gatk:
            return f"with {tools} in {self._setup.named('GATK')}."
        return f"with mpirna's implementation of GATK's {tools}{citation_of('GATK')}."


class MarkDuplicates(_Preparation):
    """It finds duplicates. The reads' 5' ends are shuffled, and one bit for each read or pair comes back."""

    task = "duplicates"

    @staticmethod
    def depends_on(options: CallOptions) -> tuple[object, ...]:
        return (
            options.prepare,
            options.markduplicates_args,
            options.umi_pattern,
            options.umi_pattern2,
            options.umi_in_name,
            options.umi_tag,
        )

    def also_depends_on(self, sample: Sample) -> Settings:
        return self._version | umi_settings(sample, self._setup.options)

    def run(self, sample: Sample, checkpoint: Checkpoint, alignments: Alignments) -> Marked:
        found = Duplicates.none_of(alignments.survey.templates, sample.groups)
        if alignments.known_duplicates is not None:
            found.add(alignments.known_duplicates)
        elif sample.umis:
            batches = ((sample.number, records, 0) for records in alignments.batches.each("shuffle 1"))
            find_umi_duplicates(batches, alignments.survey.records, found, self._setup)
            self._setup.study.require(sample.number)
        else:
            self._engine.find_duplicates(sample, alignments, found)
        duplicates = self._job.world.combine(found, Duplicates.merge)

        def flagged(records: Records) -> Records:
            flag_duplicates(records, duplicates.bits)
            return records

        return Marked(sample.number, alignments.batches.map(flagged), alignments.survey, duplicates.optical)

    def methods(self, facts: Mapping[int, Facts]) -> str:
        with_umis = sum(bool(self._study.samples[number].umis) for number in facts)
        if with_umis == len(facts):
            return UMI_METHODS
        subject = f"{UMI_METHODS} In samples without UMIs, duplicates" if with_umis else "Duplicates"
        return f"{subject} were marked {self._done_with('MarkDuplicates')}"


class SplitReads(_Preparation):
    """Each read becomes a piece for each of its exons."""

    task = "split"

    @staticmethod
    def depends_on(options: CallOptions) -> tuple[object, ...]:
        return (options.splitncigarreads_args,)

    def also_depends_on(self, sample: Sample) -> Settings:
        limits = self._job.limits
        return {"the regions' size": self._by_gatk and (limits.region_records, limits.region_stretch)}

    def run(self, sample: Sample, checkpoint: Checkpoint, marked: Marked) -> Pieces:
        return Pieces(self._engine.split(sample, marked), marked.survey)

    def methods(self, facts: Mapping[int, Facts]) -> str:
        return f"Reads were split at introns {self._done_with('SplitNCigarReads')}"


class Recalibrate(_Preparation):
    """The errors in all pieces are counted into one table for the sample. Without known sites there is none."""

    name = "recalibration"
    task = "prepare"
    marker = "recalibration"
    outputs = (_TABLE,)

    @staticmethod
    def depends_on(options: CallOptions) -> tuple[object, ...]:
        return options.known_sites, options.baserecalibrator_args, options.applybqsr_args

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._has_sites = bool(setup.options.known_sites)
        self._known_sites = setup.known_sites
        if not self._has_sites:
            setup.job.progress.say("No --known-sites, so base qualities are not recalibrated (BQSR is skipped)")

    def writes(self, suffix: str, sample: Sample) -> bool:
        return self._has_sites

    def finish_checks(self) -> None:
        self._known_sites()

    def run(self, sample: Sample, checkpoint: Checkpoint, pieces: Pieces) -> Recalibrator:
        self._job.progress.update(self.task, 0)
        known_sites = self._known_sites()
        table = self._engine.count_errors(sample, pieces, known_sites) if known_sites else ""
        checkpoint.save(texts={_TABLE: table} if table else {})
        return self._recalibrator(sample, table)

    def restore(self, sample: Sample, checkpoint: Checkpoint) -> Recalibrator:
        file = checkpoint.destination.result(_TABLE)
        table = self._job.world.once(lambda: checkpoint.read(file).decode() if self._has_sites else "")
        return self._recalibrator(sample, table)

    def methods(self, facts: Mapping[int, Facts]) -> str:
        known_sites = self._setup.options.known_sites
        if not known_sites:
            return ""
        how = self._done_with("BaseRecalibrator and ApplyBQSR")
        return f"Base qualities were recalibrated against {file_names(*known_sites)}, {how}"

    def _recalibrator(self, sample: Sample, table: str) -> Recalibrator:
        """Return a function that applies the table, or that changes nothing if there is no table."""
        if not table:
            return lambda pieces: pieces
        return self._engine.recalibrator(sample, table)
