"""The end of a run: from the samples' checkpoints to qc.csv and the other merged outputs."""

from collections.abc import Mapping
from dataclasses import dataclass

from mpirna import __version__
from mpirna.engine.plan import Plan
from mpirna.engine.stage import CohortStage, shared_checkpoint
from mpirna.formats.state.markers import Marker, Settings, digest_of
from mpirna.report.methods import methods_of
from mpirna.results import names, upgrade
from mpirna.results.library_files import write_library_files
from mpirna.results.problems import with_problems
from mpirna.results.tables import Facts, Tables, qc_table

TASK = "write tables"
_MARKER = "tables"


@dataclass(frozen=True)
class Findings:
    """What a run has to tell once its tables are written."""

    facts: Mapping[int, Facts]
    """What the stages have found of each sample that has not failed."""
    recorded: Mapping[str, Mapping[str, object]]
    """Those samples' entries in run.json, by their names."""
    methods: str


class Merging:
    """The writing of a run's tables, on the first rank.

    It reads only checkpoints, so that it does not matter which run finished a sample.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._study = plan.setup.study
        self._out = plan.out
        self._checkpoints = plan.checkpoints_by_stage()
        self._markers = plan.out.destination_of_cohort().markers

    def finished_tables(self) -> list[str]:
        """Return the names of the tables if an earlier run has written them as this one would, or else nothing."""
        marker = self._markers.read(_MARKER)
        if marker and not marker.changes(self._settings()) and marker.is_intact(self._out.path):
            return list(marker.files)
        return []

    def write(self) -> Findings:
        """Write the tables unless they are finished, and set aside all results that this command does not give."""
        plan = self._plan
        plan.compact_markers()
        facts = with_problems(self._facts(), self._study, plan.setup.job)
        finished = self.finished_tables()
        kept = {self._study.entries[number].name: plan.kept_suffixes(number) for number in plan.tidied_samples()}
        self._out.begin_tables(kept, {*finished, *plan.finished_cohort_files()}, plan.sources())
        if not finished:
            self._write_tables(facts)
        sentences = (
            plan.stages[kind].methods({number: facts[number] for number in checkpoints})
            for kind, checkpoints in self._checkpoints.items()
        )
        return Findings(facts, self._recorded(facts), methods_of(plan.setup.options.recorded(), sentences))

    def _recorded(self, facts: Mapping[int, Facts]) -> dict[str, dict[str, object]]:
        entries: dict[int, dict[str, object]] = {}
        for number, sample in self._study.samples.items():
            entries[number] = {"gvcf": sample.gvcf} if sample.gvcf else {"quality_offset": sample.quality_offset}
            if sample.umis:
                entries[number]["umis"] = sample.umis.tag or "names"
        for kind, checkpoints in self._checkpoints.items():
            for number in checkpoints:
                entries[number] |= self._plan.stages[kind].recorded(facts[number])
        return {self._study.entries[number].name: entry for number, entry in entries.items()}

    def _facts(self) -> dict[int, Facts]:
        facts: dict[int, dict[str, object]] = {number: {} for number in self._study.samples}
        for kind, checkpoints in self._checkpoints.items():
            for number, found in self._plan.stages[kind].facts(checkpoints, facts).items():
                facts[number].update(found)
        for number, found in facts.items():
            upgrade.add_missing_facts(found, self._plan.steps[number].destination)
        return dict(facts)

    def _write_tables(self, facts: Mapping[int, Facts]) -> None:
        stages = {kind: self._plan.stages[kind] for kind in self._checkpoints}
        main_columns = [column for stage in stages.values() for column in stage.main_columns]
        other_columns = [column for stage in stages.values() for column in stage.qc_columns]
        columns = ["sample", "status", "layout", *main_columns, "error", *other_columns, "problems"]
        tables = Tables(self._study, self._out, facts, qc_table(self._study, facts, columns))

        self._markers.remove(_MARKER)
        for kind, stage in stages.items():
            stage.write_merged(self._checkpoints[kind], tables)
        write_library_files(tables)
        tables.write_qc()

        written = [name for name in (*self._plan.merged_names, *names.QC_FILES) if self._out.custodian.is_ours(name)]
        self._markers.write(_MARKER, self._marker_for(written))

    def _marker_for(self, written: list[str]) -> Marker:
        folder = self._out.path
        # The ledger has their checksums, so that they need not be read again.
        entries = {name: self._out.custodian.ledger.get(name) for name in written}
        checksums = {folder / name: entry.checksum for name, entry in entries.items() if entry and entry.checksum}
        return Marker.of(self._settings(), [folder / name for name in written], folder, {}, known_checksums=checksums)

    def _settings(self) -> Settings:
        """Return digests of all that the tables are made from."""
        results = []
        for kind, checkpoints in self._checkpoints.items():
            if not kind.marker or kind.is_intermediate:
                continue
            distinct = [shared_checkpoint(checkpoints)] if issubclass(kind, CohortStage) else checkpoints.values()
            for checkpoint in distinct:
                marker = checkpoint.marker()
                results.append(digest_of([kind.marker, checkpoint.settings, marker and marker.facts]))
        sheet = [(entry.name, entry.strandedness, list(entry.notes.items())) for entry in self._study.entries]
        return {
            "mpirna's version": __version__,
            "the results": digest_of(results),
            "the sheet": digest_of([sheet, sorted(self._study.failed.items())]),
            "the tables": digest_of(self._plan.merged_names),
            "--strandedness": self._plan.setup.options.strandedness,
        }
