"""What a run of `count` has to do, and saving what it has done."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from mpirna.commands.count_markers import SampleMarkers
from mpirna.formats import cellsnp
from mpirna.formats.state.marker_stores import MarkerJournal, MarkerStore
from mpirna.formats.tables import CountMatrix
from mpirna.genomics.tallies import SparseCounts, Totals, count_facts
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import Setup
from mpirna.options.count import CountOptions
from mpirna.options.settings import file_settings, genome_settings
from mpirna.results import names
from mpirna.results.checkpoints import Checkpoint, Place
from mpirna.results.known_inputs import sources_in
from mpirna.results.output_folder import OutputFolder
from mpirna.results.plan import FINISHED, Plan, work_in_words
from mpirna.results.tables import Facts
from mpirna.stages.align import FIRST_READS, OTHER_READS, OnePass
from mpirna.stages.alleles import CountSites
from mpirna.stages.counts import CountGenes
from mpirna.stages.products import BAM_OUTPUTS, CELL_OUTPUTS, Tally, counted_as
from mpirna.stages.qc import Decided

if TYPE_CHECKING:
    from mpirna.stages.cells import CountCells

BYTES_OF_FIRST_READS = 800_000
"""Roughly, in a gzip file. It serves the estimate of time left."""


class CountPlan:
    """Making it checks the stages. Only the first rank has the markers."""

    def __init__(self, setup: Setup[CountOptions], out: OutputFolder) -> None:
        self._setup, self._out, self._study, self._world = setup, out, setup.study, setup.job.world
        self._merged_outputs = _merged_outputs(setup.options)
        self._wanted = _suffixes(setup)
        self._claim_names()
        # Both programs are checked, in the order of their use, before OnePass may build an index.
        _ = setup.has_fastq and setup.aligner
        self.counter, options = _counting_stage(setup), setup.options
        self._cell_outputs = CELL_OUTPUTS if options.layout else ()
        common = genome_settings(options) | self.counter.option_settings(options)
        aligner = OnePass(setup) if setup.has_fastq else None
        of_fastq = OnePass.option_settings(options)
        self.sites, self._samples = CountSites(setup), dict[int, SampleMarkers]()
        wanted = [*self._cell_outputs, *(["bam"] if options.keep_bam else [])]
        of_sites = out.inputs.described(CountSites.option_settings(options)) if options.sites else None
        for number, sample in setup.study.samples.items():
            settings, stages = common | sample.identity | self.counter.also_depends_on(sample), "reading alignments"
            if aligner and sample.lanes:
                settings, stages = settings | of_fastq | aligner.also_depends_on(sample), aligner.name
            place = out.place_of(sample, self._markers)
            place.outdated = {sample.key: self.counter.outputs}
            genes = Checkpoint(
                f"{stages}, {self.counter.name}", sample.key, out.inputs.described(settings), place, True
            )
            self._samples[number] = SampleMarkers(genes, wanted, of_sites)

    def place_of(self, sample: Sample) -> Place:
        return self._samples[sample.number].genes.place

    def allele_checkpoints(self) -> dict[int, Checkpoint]:
        return {number: self._samples[number].alleles for number in self._study.samples}

    def tell(self) -> None:
        """Also settles the merged outputs that go, and the shares of the progress. Collective."""
        self._setup.job.gather_warnings()
        self._world.once(self._tell)

    def unfinished(self, evidence: Totals) -> list[int]:
        """The others' evidence for strandedness is added to `evidence`. Collective."""

        def find() -> list[int]:
            markers = {number: self._samples[number].finished() for number in self._study.samples}
            for number, marker in markers.items():
                evidence.add(number, marker.facts["evidence"] if marker else {})
            return [number for number, marker in markers.items() if not marker]

        return self._world.once(find)

    def counted_otherwise(self, decided: Sequence[Decided]) -> list[int]:
        """The finished samples whose strandedness has changed to one whose counts were not kept. Collective."""

        def find() -> list[int]:
            lacking = []
            for number in self._study.samples:
                own, strandedness = self._samples[number], decided[number].decision.strandedness
                if (marker := own.finished()) and marker.facts["strandedness"] != strandedness:
                    if own.has_other(strandedness):
                        own.switch_to(strandedness)
                    else:
                        lacking.append(number)
            return lacking

        if numbers := self._world.once(find):
            self._setup.job.progress.say(
                f"{self._study.names_of(numbers)}: the strandedness changed, so counting again"
            )
        return numbers

    def lacking_alleles(self) -> list[int]:
        """Once all are counted, those that were finished before and have a BAM file. Collective."""
        return self._world.once(
            lambda: [number for number in self._study.samples if self._samples[number].lacks_alleles()]
        )

    def in_groups(self, numbers: Sequence[int]) -> Iterator[list[int]]:
        """Each is some minutes' work."""
        for name, group in self._groups(numbers).items():
            self._setup.job.progress.focus_on(name)
            yield group
        self._setup.job.progress.focus_on("")

    def save(
        self,
        group: list[int],
        decided: list[Decided],
        counts: SparseCounts,
        bam: list[str],
        tallies: list[Tally],
        libraries: Mapping[int, Facts],
    ) -> None:
        """`bam` are the suffixes of the samples' staged files. Collective."""
        totals = {tally.key: self._world.combine(tally.totals, Totals.merge) for tally in tallies}

        def payload(number: int) -> bytes:
            return counts.of_sample.pop(number, np.empty(0)).astype("<i8").tobytes()

        def save_all() -> None:
            for number in (number for number in group if number in self._study.samples):
                (decision, evidence), own = decided[number], self._samples[number]
                for other in (other for other in self.counter.strands if other != decision.strandedness):
                    stand_in = counted_as(other, number, len(self._study.entries))
                    own.save_other(other, totals["counter"].row(stand_in), payload(stand_in))
                kept = {key: sums.row(number) for key, sums in totals.items()}
                facts = {"strandedness": decision.strandedness, "evidence": evidence, "totals": kept}
                own.genes.save_alone(
                    facts | {"library": libraries[number]}, staged=[*self._cell_outputs, *bam], payload=payload(number)
                )

        self._world.once(save_all)

    def facts(self, decided: list[Decided], tallies: list[Tally]) -> dict[int, Facts]:
        """On the first rank, from the checkpoints, so that it does not matter which run finished a sample."""
        facts = {number: {"layout": self._study.layout_of(number)} for number in range(len(self._study.entries))}
        markers = {number: self._samples[number].saved() for number in self._study.samples if self._world.is_first}
        # A total that only other samples have is zero.
        zeros: dict[str, dict[str, int]] = {tally.key: {} for tally in tallies}
        for key, row in (item for marker in markers.values() for item in marker.facts["totals"].items()):
            zeros[key] |= dict.fromkeys(row, 0)
        finished: dict[int, Facts] = {}
        for number, marker in markers.items():
            kept = {key: row | marker.facts["totals"].get(key, {}) for key, row in zeros.items()}
            own = {name: value for tally in tallies for name, value in tally.columns(kept).items()}
            own |= decided[number].columns() | count_facts(self._samples[number].counts()[1])
            finished[number] = {**facts[number], **own, **marker.facts.get("library", {})}
        return {**facts, **finished}

    def begin_tables(self) -> None:
        """Set aside all results that this command has not given. For the first rank."""
        kept = {}
        for number, entry in enumerate(self._study.entries):
            is_finished = number in self._study.samples or (
                number in self._samples and self._samples[number].finished()
            )
            kept[entry.name] = self._wanted if is_finished else []
        self._out.begin_tables(kept, (), self._sources())

    def matrix(self) -> CountMatrix:
        if isinstance(self._markers, MarkerJournal):
            self._markers.compact()
        counts, samples = SparseCounts(), self._study.samples
        counts.of_sample = {number: self._samples[number].counts() for number in samples}
        return counts.matrix({number: sample.name for number, sample in samples.items()}, self._study.genes.ids)

    @cached_property
    def _markers(self) -> MarkerStore:
        is_read = self._world.is_first and not self._out.ignores_checkpoints
        return MarkerJournal(self._out.state / "counts") if is_read else MarkerStore()

    def _groups(self, numbers: Sequence[int]) -> dict[str, list[int]]:
        groups, size = defaultdict[str, list[int]](list), 0
        for number in numbers:
            groups[f"group {1 + size // (self._setup.job.limits.wave_bytes * self._world.size)}"].append(number)
            size += 1 + self._study.entries[number].input_bytes
        return groups

    def _claim_names(self) -> None:
        samples = self._study.samples.values()
        results = (names.result_name(sample.name, suffix) for sample in samples for suffix in self._wanted)
        has_star_logs = self._setup.options.aligner == "star"
        logs = (names.star_log_name(sample.name) for sample in samples if sample.lanes and has_star_logs)
        self._out.claim([*self._merged_outputs, *results, *logs])

    def _sources(self) -> set[str]:
        """Return a digest for each file that the merged outputs are made from."""
        sources = sources_in(self._out.inputs.described(file_settings(self._setup.options)))
        return sources.union(*(self._samples[number].genes.sources for number in self._study.samples))

    def _tell(self) -> None:
        options = self._setup.options
        entries = self._study.entries
        redone = []
        plan = Plan(self._out)
        for number, markers in self._samples.items():
            given = options.implied_strandedness or options.strandedness or entries[number].strandedness
            work, is_aligned = _work_in_words(markers, given)
            plan.add_work(entries[number].name, work)
            renewed = dict.fromkeys(self._wanted, markers.alleles.sources) if is_aligned else {}
            plan.add_sample(entries[number].name, self._wanted, renewed)
            if is_aligned:
                redone.append(number)
        # Without samples' files that could disagree with it, the old matrix stays until all is counted.
        self._out.stale = list(names.MERGED_OUTPUTS) if self._wanted else []
        plan.add_merged_outputs([*names.ALWAYS_WRITTEN, *self._merged_outputs], (), self._sources())
        plan.tell(self._setup)
        first = {number: min(entries[number].input_bytes, BYTES_OF_FIRST_READS) for number in redone}
        work_of = {
            name: {OTHER_READS: float(sum(entries[number].input_bytes - first[number] for number in group))}
            for name, group in self._groups(redone).items()
        }
        self._setup.job.progress.plan({"": {FIRST_READS: sum(first.values()), "write matrix": 1}} | work_of)


def _merged_outputs(options: CountOptions) -> list[str]:
    """Return those that the options ask for."""
    if options.layout:
        return ["counts.h5ad", names.CELL_SUMMARY]
    tables = [name for name in names.GENE_TABLES if name != "counts.summary" or options.counter == "featurecounts"]
    return [*tables, *cellsnp.FILES] if options.sites else tables


def _suffixes(setup: Setup[CountOptions]) -> list[str]:
    """Return those of the files that each sample gets."""
    options = setup.options
    suffixes = names.without_other_indexes(BAM_OUTPUTS, setup.genome) if options.keep_bam else []
    if options.layout:
        suffixes += [*CELL_OUTPUTS, *cellsnp.FILES] if options.sites else CELL_OUTPUTS
    return suffixes


def _work_in_words(own: SampleMarkers, strandedness: str) -> tuple[str, bool]:
    """And whether it takes aligning. The `strandedness` is as given."""
    if not (marker := own.finished()):
        if own.lacks_alleles() and own.genes.holds():
            return f"--sites needs alignments, and none were kept, so redoing {own.genes.stage}", True
        return work_in_words([own.genes], has_begun=bool(own.genes.marker())), True
    more = [f"{CountSites.name} in the BAM file"] if own.lacks_alleles() else []
    if strandedness not in ("auto", marker.facts["strandedness"]):
        if not own.has_other(strandedness):
            return f"the strandedness changed, so redoing {own.genes.stage}", True
        more.append(f"taking the counts that were kept for {strandedness}")
    doubt = ", unless the strandedness turns out otherwise" if strandedness == "auto" else ""
    return " and ".join(more) or FINISHED + doubt, False


def _counting_stage(setup: Setup[CountOptions]) -> "CountGenes | CountCells":
    if not setup.options.layout:
        return CountGenes(setup)
    from mpirna.stages.cells import CountCells  # With SciPy, which would slow the start of every other run.

    return CountCells(setup)
