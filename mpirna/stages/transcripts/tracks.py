"""--bigwig: each sample's depth as tracks for a genome browser."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mpirna.engine.group import Group
from mpirna.engine.stage import Checkpoints, Sink, Stream
from mpirna.formats.bigwig import check_can_write, write_bigwig
from mpirna.formats.records import MATE_UNMAPPED, SECOND
from mpirna.formats.state.markers import Settings
from mpirna.genomics.aligned_batch import AlignedBatch, by_sample
from mpirna.genomics.strandedness import StrandEvidence, strand_informative_reads
from mpirna.genomics.sums import Sums, total_in
from mpirna.genomics.transcripts.depth import changes_of, covered_runs
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import RunSetup
from mpirna.options.common import ReadOptions
from mpirna.options.settings import flag_settings
from mpirna.results.tables import Facts
from mpirna.stages.transcripts.collecting import RowSums, save_staged
from mpirna.stages.transcripts.strands import contradictions, own_decision, strand_settings, warn_if_given_wrongly

_BOTH = "bw"
_PLUS = "plus.bw"
_MINUS = "minus.bw"
# These are the columns of a row of changes, after its site.
_FIRST_MATE_FORWARD = 1
_FIRST_MATE_REVERSED = 2


class WriteTracks(Sink):
    """Only the sites at which the depth changes are kept, so memory does not grow with the genome."""

    name = "the tracks"
    task = "write tracks"
    progress_share = 2
    marker = "tracks"
    outputs = (_BOTH, _PLUS, _MINUS)
    needs_whole_records = False

    @staticmethod
    def depends_on(options: ReadOptions) -> tuple[object, ...]:
        return options.bigwig_strands, options.bigwig_cpm

    def __init__(self, setup: RunSetup[Any]) -> None:
        super().__init__(setup)
        check_can_write(setup.genome)
        self._by_strand = setup.options.bigwig_strands
        self._gene_map = setup.gene_map

    def also_depends_on(self, sample: Sample) -> Settings:
        if not self._by_strand:
            return {}
        annotation = flag_settings(self._setup.options, lambda options: (options.gtf,))
        return annotation | strand_settings(sample.number, self._setup)

    def writes(self, suffix: str, sample: Sample) -> bool:
        return suffix == _BOTH or self._by_strand

    def start(self, group: Group) -> None:
        super().start(group)
        self._rows = RowSums(self.marker, 3 if self._by_strand else 2, group, self._job)

    def add(self, batch: AlignedBatch) -> None:
        reads = batch.reads
        # Records are counted, not templates, since reads with one name are one template in a BAM file.
        is_first_mapped_mate = reads.heads["flag"] & (SECOND | MATE_UNMAPPED) != SECOND
        is_unique = reads.is_mapped & reads.is_primary & ~reads.has_other_places
        tallies: dict[str, ArrayLike] = {"unique": reads.sum(is_unique & is_first_mapped_mate)}
        if self._by_strand:
            tallies |= strand_informative_reads(reads, self._genome, self._gene_map)
        self._sums.add_by_read(batch.samples, tallies)
        for number, records in by_sample(batch.records):
            self._rows.add(number, changes_of(records, self._genome, self._by_strand))

    def finish(self, group: Group, reads: Stream) -> None:
        totals = self._job.world.combine(self._sums, Sums.merge)

        def write(sample: Sample) -> Facts:
            sums = totals.of(sample.number)
            scale = 1e6 / max(1, total_in(sums, "unique")) if self._setup.options.bigwig_cpm else 1.0
            destination = group.checkpoints[sample.number].destination
            for suffix, columns in self._columns_by_track(sample, sums).items():
                runs = covered_runs(self._rows.rows_by_part(sample), columns)
                scaled = ((starts, ends, np.multiply(depths, scale)) for starts, ends, depths in runs)
                write_bigwig(destination.staged(suffix), scaled, self._genome)
            return StrandEvidence.among(sums).facts()

        self._rows.add_up(self.task, key_columns=1)
        save_staged(self, group, self._rows.for_each_sample(self.task, write))

    def failures(self, checkpoints: Checkpoints) -> Mapping[int, str]:
        return contradictions(super().facts(checkpoints, {}), self._setup) if self._by_strand else {}

    def facts(self, checkpoints: Checkpoints, earlier: Mapping[int, Facts]) -> Mapping[int, Facts]:
        if self._by_strand:
            stored = super().facts(checkpoints, earlier)
            warn_if_given_wrongly(stored, earlier, self._setup)
            decisions = {number: own_decision(number, found, self._setup) for number, found in stored.items()}
            unstranded = [number for number, decision in decisions.items() if decision.strandedness == "unstranded"]
            warning = "not known to be stranded, so the strands' tracks show the first mate's strand, not the RNA's"
            self._study.warn_of_setting(unstranded, warning, self._job)
        return {}

    def methods(self, facts: Mapping[int, Facts]) -> str:
        unit = ", and were scaled to one million such reads" if self._setup.options.bigwig_cpm else ""
        return f"Coverage tracks were computed from the uniquely mapped reads, including duplicates{unit}."

    def _columns_by_track(self, sample: Sample, sums: Facts) -> dict[str, list[int]]:
        """Return the columns of changes that make up each of the sample's tracks."""
        if not self._by_strand:
            return {_BOTH: [1]}
        plus = _FIRST_MATE_FORWARD
        minus = _FIRST_MATE_REVERSED
        if own_decision(sample.number, sums, self._setup).strandedness == "reverse":
            plus, minus = minus, plus
        return {_BOTH: [plus, minus], _PLUS: [plus], _MINUS: [minus]}
