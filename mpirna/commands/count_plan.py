"""What a run of `count` has to do, and its checkpoints: a marker for each sample, with its counts as the payload."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.state.marker_stores import MarkerJournal, MarkerStore
from mpirna.formats.state.markers import Marker
from mpirna.formats.tables import CountMatrix
from mpirna.genomics.tallies import SparseCounts, Totals, count_facts
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import Setup
from mpirna.options.count import CountOptions
from mpirna.options.settings import genome_settings
from mpirna.results.checkpoints import Checkpoint, Place
from mpirna.results.output_folder import CELL_SUMMARY, MERGED_OUTPUTS, OutputFolder
from mpirna.results.plan import FINISHED, Plan, work_in_words
from mpirna.results.tables import GENE_TABLES, Facts
from mpirna.stages.align import FIRST_READS, OTHER_READS, OnePass
from mpirna.stages.counts import CountGenes
from mpirna.stages.products import BAM_OUTPUTS, CELL_OUTPUTS, Tally
from mpirna.stages.qc import Decided

if TYPE_CHECKING:
    from mpirna.stages.cells import CountCells

BYTES_OF_FIRST_READS = 800_000
"""Roughly, in a gzip file. It serves the estimate of time left."""


class CountPlan:
    """Making it checks the stages. Only the first rank has the markers."""

    def __init__(self, setup: Setup[CountOptions], out: OutputFolder) -> None:
        self._setup, self._out, self._study, self._world = setup, out, setup.study, setup.job.world
        # Both programs are checked, in the order of their use, before OnePass may build an index.
        _ = setup.has_fastq and setup.aligner
        self.counter, options = _counting_stage(setup), setup.options
        self._cell_outputs = CELL_OUTPUTS if options.layout else ()
        common = genome_settings(options) | self.counter.option_settings(options)
        aligner = OnePass(setup) if setup.has_fastq else None
        of_fastq = OnePass.option_settings(options)
        self._checkpoints: dict[int, Checkpoint] = {}
        for number, sample in setup.study.samples.items():
            settings, stages = common | sample.identity | self.counter.also_depends_on(sample), "reading alignments"
            if aligner and sample.lanes:
                settings, stages = settings | of_fastq | aligner.also_depends_on(sample), aligner.name
            place = out.place_of(sample, self._markers)
            place.outdated = {sample.key: self.counter.outputs}
            self._checkpoints[number] = Checkpoint(f"{stages}, {self.counter.name}", sample.key, settings, place, True)

    def place_of(self, sample: Sample) -> Place:
        return self._checkpoints[sample.number].place

    def tell(self) -> None:
        """Also settles the merged outputs that go, and the shares of the progress. Collective."""
        self._setup.job.gather_warnings()
        self._world.once(self._tell)

    def unfinished(self, evidence: Totals) -> list[int]:
        """The others' evidence for strandedness is added to `evidence`. Collective."""

        def find() -> list[int]:
            markers = {number: self._finished_marker(number) for number in self._study.samples}
            for number, marker in markers.items():
                evidence.add(number, marker.facts["evidence"] if marker else {})
            return [number for number, marker in markers.items() if not marker]

        return self._world.once(find)

    def counted_otherwise(self, decided: Sequence[Decided]) -> list[int]:
        """The finished samples that were counted with another strandedness. Collective."""

        def find() -> list[int]:
            markers = ((number, self._finished_marker(number)) for number in self._study.samples)
            return [
                n
                for n, marker in markers
                if marker and marker.facts["strandedness"] != decided[n].decision.strandedness
            ]

        if numbers := self._world.once(find):
            self._setup.job.progress.say(
                f"{self._study.names_of(numbers)}: the strandedness changed, so counting again"
            )
        return numbers

    def in_groups(self, numbers: Sequence[int]) -> Iterator[list[int]]:
        """Each is some minutes' work."""
        for name, group in self._groups(numbers).items():
            self._setup.job.progress.focus_on(name)
            yield group
        self._setup.job.progress.focus_on("")

    def save(
        self, group: list[int], decided: list[Decided], counts: SparseCounts, bam: list[str], tallies: list[Tally]
    ) -> None:
        """`bam` are the suffixes of the samples' staged files. Collective."""
        totals = {tally.key: self._world.combine(tally.totals, Totals.merge) for tally in tallies}

        def save_all() -> None:
            for number in (number for number in group if number in self._study.samples):
                (decision, evidence), rows = decided[number], counts.of_sample.pop(number, np.empty(0))
                kept = {key: own.row(number) for key, own in totals.items()}
                facts = {"strandedness": decision.strandedness, "evidence": evidence, "totals": kept}
                self._checkpoints[number].save_alone(
                    facts, staged=[*self._cell_outputs, *bam], payload=rows.astype("<i8").tobytes()
                )

        self._world.once(save_all)

    def facts(self, decided: list[Decided], tallies: list[Tally]) -> dict[int, Facts]:
        """On the first rank, from the checkpoints, so that it does not matter which run finished a sample."""
        facts = {number: {"layout": self._study.layout_of(number)} for number in range(len(self._study.entries))}
        markers = {number: self._marker(number) for number in self._study.samples if self._world.is_first}
        # A total that only other samples have is zero.
        zeros: dict[str, dict[str, int]] = {tally.key: {} for tally in tallies}
        for key, row in (item for marker in markers.values() for item in marker.facts["totals"].items()):
            zeros[key] |= dict.fromkeys(row, 0)
        finished: dict[int, Facts] = {}
        for number, marker in markers.items():
            kept = {key: row | marker.facts["totals"].get(key, {}) for key, row in zeros.items()}
            own = {name: value for tally in tallies for name, value in tally.columns(kept).items()}
            finished[number] = {**facts[number], **own, **decided[number].columns(), **count_facts(_rows_of(marker)[1])}
        return {**facts, **finished}

    def matrix(self) -> CountMatrix:
        if isinstance(self._markers, MarkerJournal):
            self._markers.compact()
        counts, samples = SparseCounts(), self._study.samples
        counts.of_sample = {number: _rows_of(self._marker(number)) for number in samples}
        return counts.matrix({number: sample.name for number, sample in samples.items()}, self._study.genes.ids)

    @cached_property
    def _markers(self) -> MarkerStore:
        is_read = self._world.is_first and not self._out.ignores_checkpoints
        return MarkerJournal(self._out.state / "counts") if is_read else MarkerStore()

    def _marker(self, number: int) -> Marker:
        marker = self._checkpoints[number].marker()
        assert marker, "every sample that has not failed is saved"
        return marker

    def _finished_marker(self, number: int) -> Marker | None:
        """Its BAM file matters only if one is wanted."""
        checkpoint = self._checkpoints[number]
        if not (marker := checkpoint.marker()) or marker.changes(checkpoint.settings):
            return None
        wanted = [*self._cell_outputs, *(["bam"] if self._setup.options.keep_bam else [])]
        names = [str(checkpoint.place.result(suffix).relative_to(self._out.path)) for suffix in wanted]
        if not marker.files.keys() >= set(names):
            return None
        needed = marker if self._setup.options.keep_bam else replace(marker, files={n: marker.files[n] for n in names})
        return marker if needed.is_intact(self._out.path) else None

    def _groups(self, numbers: Sequence[int]) -> dict[str, list[int]]:
        groups, size = defaultdict[str, list[int]](list), 0
        for number in numbers:
            groups[f"group {1 + size // (self._setup.job.limits.wave_bytes * self._world.size)}"].append(number)
            size += 1 + self._study.entries[number].input_bytes
        return groups

    def _tell(self) -> None:
        options, entries, redone = self._setup.options, self._study.entries, []
        written = [name for name in GENE_TABLES if name != "counts.summary" or options.counter == "featurecounts"]
        written = ["counts.h5ad", CELL_SUMMARY] if options.layout else written
        plan, files = Plan(self._out, written), [*self._cell_outputs, *(BAM_OUTPUTS if options.keep_bam else ())]
        for number, checkpoint in self._checkpoints.items():
            given = options.implied_strandedness or options.strandedness or entries[number].strandedness
            marker = self._finished_marker(number)
            if not marker:
                work = work_in_words([checkpoint], has_begun=bool(checkpoint.marker()))
            elif given not in ("auto", marker.facts["strandedness"]):
                work = f"the strandedness changed, so redoing {checkpoint.stage}"
            else:
                work = f"{FINISHED}, unless the strandedness turns out otherwise" if given == "auto" else FINISHED
            plan.add_work(entries[number].name, work)
            if not work.startswith(FINISHED):
                redone.append(number)
                plan.add_outdated(checkpoint.place, files)
        # Without samples' files that could disagree with it, the old matrix stays until the new one is whole.
        self._out.stale = [
            name for name in MERGED_OUTPUTS if files or name in {*GENE_TABLES, CELL_SUMMARY} - {*written}
        ]
        plan.tell(self._setup)
        first = {number: min(entries[number].input_bytes, BYTES_OF_FIRST_READS) for number in redone}
        work_of = {
            name: {OTHER_READS: float(sum(entries[number].input_bytes - first[number] for number in group))}
            for name, group in self._groups(redone).items()
        }
        self._setup.job.progress.plan({"": {FIRST_READS: sum(first.values()), "write matrix": 1}} | work_of)


def _counting_stage(setup: Setup[CountOptions]) -> "CountGenes | CountCells":
    if not setup.options.layout:
        return CountGenes(setup)
    from mpirna.stages.cells import CountCells  # With SciPy, which would slow the start of every other run.

    return CountCells(setup)


def _rows_of(marker: Marker) -> Ints:
    """The genes that have reads, and how many."""
    return np.frombuffer(marker.payload, "<i8").reshape(2, -1)
