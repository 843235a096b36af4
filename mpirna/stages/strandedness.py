"""Strandedness in both commands. It is decided only when the tables are written, from all samples' checkpoints."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from mpirna.engine.group import Group
from mpirna.engine.stage import Sink
from mpirna.errors import LostWorkError
from mpirna.formats.arrays import Ints
from mpirna.formats.state.markers import Marker
from mpirna.genomics.aligned_batch import AlignedBatch
from mpirna.genomics.strandedness import STRANDS, Decision, Given, StrandEvidence, decide, strand_informative_reads
from mpirna.genomics.sums import total_in, totals_in
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import RunSetup
from mpirna.options.count import CountOptions
from mpirna.results.checkpoints import Checkpoint
from mpirna.results.tables import Facts

COLUMNS = ("strandedness", "strandedness_source", "forward_reads", "reverse_reads")
BY_STRANDEDNESS = "by strandedness"
"""The fact of a StrandedSink's checkpoint that holds its figures for each strandedness."""
COUNTS_MARKER = "counts"
"""The marker whose evidence decides for all stages of a sample."""
_ALL_READS = "reads for the tool"


def given_strandedness(number: int, setup: RunSetup[Any]) -> Given:
    """Return what the chemistry, the flag or the sheet says of a sample."""
    options = setup.options
    if isinstance(options, CountOptions) and options.implied_strandedness:
        return Given(options.implied_strandedness, "chemistry")
    if options.strandedness:
        return Given(options.strandedness, "flag")
    return Given(setup.study.entries[number].strandedness, "sheet")


def decisions_for(facts: Mapping[int, Facts], setup: RunSetup[Any]) -> dict[int, Decision]:
    """Decide for these samples together, from the evidence among their facts."""
    given = [given_strandedness(number, setup) for number in facts]
    return dict(zip(facts, decide(given, list(map(StrandEvidence.among, facts.values()))), strict=True))


def warn_of_doubts(decisions: Mapping[int, Decision], setup: RunSetup[Any]) -> None:
    samples_by_doubt = defaultdict[str, list[int]](list)
    for number, decision in decisions.items():
        if decision.doubt:
            samples_by_doubt[decision.doubt].append(number)
    for doubt, numbers in samples_by_doubt.items():
        setup.study.warn_about(numbers, doubt, setup.job)


def facts_of(decision: Decision) -> dict[str, object]:
    return {"strandedness": decision.strandedness, "strandedness_source": decision.source}


def totals_as(strand: str, sums: Mapping[str, Ints]) -> dict[str, int]:
    """Return a tool's totals for one strandedness, which are summed under names that start with it."""
    prefix = f"{strand} "
    return {name.removeprefix(prefix): total for name, total in totals_in(sums, prefix).items()}


class StrandedSink(Sink):
    """A sink whose tool must be told a strandedness before that has been decided.

    A quick tool is run with all three. For a slow one:

    1. A rank runs it with those that the sample may end up with, as far as the reads that this rank has seen tell.
    2. The checkpoint keeps the evidence of all reads, and the figures of each strandedness that all ranks ran.
    3. If the decision is for another, the sample counts as unfinished. It is aligned again with the evidence known.
    """

    _is_quick = False

    def __init__(self, setup: RunSetup[Any]) -> None:
        super().__init__(setup)
        self._gene_map = setup.gene_map
        self._decisions: Mapping[int, Decision] = {}

    def learn_from(self, checkpoints: Mapping[int, Mapping[str, Checkpoint]]) -> bool:
        """Decide as soon as all samples have their evidence. Only `count` can lack a strandedness."""
        self._decisions = {}
        if isinstance(self._setup.options, CountOptions) and self._job.world.is_first:
            markers = {number: _current_marker(by_marker[COUNTS_MARKER]) for number, by_marker in checkpoints.items()}
            facts = {number: marker.facts for number, marker in markers.items() if marker}
            if len(facts) == len(markers):
                self._decisions = decisions_for(facts, self._setup)
        return False

    def what_is_lacking(self, sample: Sample, marker: Marker) -> str:
        outcomes = given_strandedness(sample.number, self._setup).possible_outcomes(StrandEvidence.among(marker.facts))
        if sample.number in self._decisions:
            outcomes = (self._decisions[sample.number].strandedness,)
        return "" if marker.facts[BY_STRANDEDNESS].keys() & outcomes else "the strandedness"

    def start(self, group: Group) -> None:
        super().start(group)

        def find_evidence() -> dict[int, StrandEvidence]:
            markers = {
                sample.number: _current_marker(group.find_checkpoint(sample, COUNTS_MARKER)) for sample in group.samples
            }
            return {number: StrandEvidence.among(marker.facts) for number, marker in markers.items() if marker}

        self._known_evidence = {} if self._is_quick else self._job.world.once(find_evidence)

    def _note_evidence(self, batch: AlignedBatch) -> None:
        self._sums.add_by_read(batch.samples, strand_informative_reads(batch.reads, self._genome, self._gene_map))

    def _strands_to_run(self, number: int) -> tuple[str, ...]:
        """Return each strandedness with which the tool is to see the sample's next reads."""
        given = given_strandedness(number, self._setup)
        seen_here = StrandEvidence.among(self._sums.of(number))
        if self._is_quick:
            return STRANDS
        if number in self._known_evidence:
            return given.possible_outcomes(self._known_evidence[number])
        if given.strandedness == "auto" and not seen_here.is_settled:
            return STRANDS
        return given.possible_outcomes(seen_here)

    def _note_run(self, number: int, reads: int, strands: Sequence[str]) -> None:
        """Note that the tool has seen so many of the sample's reads with each of these."""
        self._sums.add(number, {_ALL_READS: reads} | {f"{_ALL_READS} as {strand}": reads for strand in strands})

    def _figures_as(self, strand: str, number: int, stored: Facts) -> Facts:
        """Return a sample's figures for the strandedness that was decided, from its checkpoint's facts."""
        if strand not in stored[BY_STRANDEDNESS]:
            raise LostWorkError(f"{self._study.entries[number].name}: its strandedness has changed during the run")
        figures: Facts = stored[BY_STRANDEDNESS][strand]
        return figures

    def _complete_strands(self, sums: Mapping[str, Ints]) -> list[str]:
        """Return each strandedness with which the tool has seen all of a sample's reads."""
        all_reads = total_in(sums, _ALL_READS)
        return [strand for strand in STRANDS if total_in(sums, f"{_ALL_READS} as {strand}") == all_reads]


def _current_marker(checkpoint: Checkpoint | None) -> Marker | None:
    """Return the marker if it has this run's settings, whichever strandedness it lacks."""
    if not checkpoint:
        return None
    marker = checkpoint.marker()
    return marker if marker and not marker.changes(checkpoint.settings) else None
