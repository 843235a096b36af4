"""--chimeras: each sample's chimeric junctions as one STAR would write them, and the genes that they may fuse."""

import pickle
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from mpirna.engine.group import Group
from mpirna.engine.stage import GroupStage
from mpirna.formats.arrays import Ints, run_edges
from mpirna.formats.fastq import STAMP_DIGITS, STAMP_GROUP_DIGITS
from mpirna.formats.star import chimeric
from mpirna.formats.tables import write_table
from mpirna.genomics.transcripts import fusions
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import RunSetup
from mpirna.options.common import ReadOptions
from mpirna.results.checkpoints import Destination
from mpirna.results.tables import Facts
from mpirna.stages.products import Alignments, ChimericJunctions, MappingTotals, PassingReads
from mpirna.stages.transcripts.collecting import Collector, save_staged

_CANDIDATES = "fusion_candidates.tsv"
_LINES_AT_ONCE = 20_000


class WriteChimeras(GroupStage):
    """It gives the lines of all ranks' STAR processes their reads' names, and puts them in the order of the input."""

    name = "the chimeric reads"
    task = "collect chimeras"
    progress_share = 1
    marker = "chimeras"
    outputs = (chimeric.FILE_NAME, _CANDIDATES)
    qc_columns = ("chimeric_reads", "fusion_candidates")
    needs_aligner = True

    @staticmethod
    def depends_on(options: ReadOptions) -> tuple[object, ...]:
        return (options.gtf,)

    def __init__(self, setup: RunSetup[Any]) -> None:
        super().__init__(setup)
        self._transcripts = setup.transcripts
        self._star_version = setup.aligner.version
        without_reads = [number for number, sample in self._study.samples.items() if not sample.lanes]
        self._study.warn_of_setting(
            without_reads, "not given as FASTQ files, and so not searched for chimeras", self._job
        )

    def writes(self, suffix: str, sample: Sample) -> bool:
        return suffix != _CANDIDATES or bool(self._setup.options.gtf)

    def run_group(self, group: Group, aligned: Alignments | PassingReads) -> None:
        found = aligned.chimeras
        assert found, "the aligner has run with chimeric detection"
        lines = Collector(self.marker, 1, group, self._job)
        for file, letters_before_stamp in found.files:
            for batch in chimeric.read_lines(file):
                _add_named(batch, letters_before_stamp, found, lines)
        lines.merge(self.task, _in_order)
        totals = self._job.world.once(lambda: found.totals)

        def write(sample: Sample) -> Facts:
            return self._write(lines.parts(sample), totals[sample.number], group.checkpoints[sample.number].destination)

        save_staged(self, group, lines.for_each_sample(self.task, write))

    def methods(self, facts: Mapping[int, Facts]) -> str:
        whose = "Arriba" if self._setup.options.chimeras_in_bam else "STAR-Fusion"
        return f"Chimeric reads were detected with STAR, using the settings that are recommended for {whose}."

    def _write(self, parts: Iterator[bytes], totals: MappingTotals, destination: Destination) -> Facts:
        options = self._setup.options
        tally = fusions.FusionTally(self._transcripts, self._genome)
        unique = 0
        multi_mapped = 0
        with destination.staged(chimeric.FILE_NAME).open("wb") as file:
            file.write(chimeric.HEADER)
            for reads, lines in map(pickle.loads, parts):
                file.writelines(lines)
                read_edges = run_edges(reads)
                unique += int((np.diff(read_edges) == 1).sum())
                multi_mapped += int((np.diff(read_edges) > 1).sum())
                for start, stop in pairwise([*read_edges[:-1:_LINES_AT_ONCE].tolist(), len(lines)]):
                    tally.add([line.split(b"\t") for line in lines[start:stop]], reads[start:stop].tolist())
            if options.chimeras_in_bam:
                # STAR does not count a read as mapped if it writes its chimeric alignments.
                totals = MappingTotals(totals.aligned, totals.unique - unique, totals.multi_mapped - multi_mapped)
            arguments = [*options.chimeric_arguments, *options.arguments_of("star")]
            file.write(chimeric.footer(self._star_version, arguments, *totals))
        facts = {"chimeric_reads": unique + multi_mapped}
        if options.gtf:
            write_table(destination.staged(_CANDIDATES), fusions.HEADER, tally.rows(), "\t")
            facts["fusion_candidates"] = len(tally)
        return facts


def _add_named(batch: list[list[bytes]], letters_before_stamp: int, found: ChimericJunctions, lines: Collector) -> None:
    """Add STAR's lines to their samples, with their reads' own names and read groups."""
    numbers = []
    texts = []
    for fields in batch:
        stamped_name = fields[chimeric.READ_NAME][letters_before_stamp:]
        read_group = found.read_groups[int(stamped_name[:STAMP_GROUP_DIGITS], 16)]
        numbers.append(int(stamped_name[STAMP_GROUP_DIGITS:STAMP_DIGITS], 16))
        fields[chimeric.READ_NAME] = stamped_name[STAMP_DIGITS:]
        texts.append(b"\t".join([*fields, read_group.id.encode()]) + b"\n")
    samples, reads = found.samples_and_reads(np.array(numbers, np.int64))
    by_sample = np.argsort(samples, kind="stable")
    for start, stop in pairwise(run_edges(samples[by_sample]).tolist()):
        indices = by_sample[start:stop]
        lines.add(int(samples[indices[0]]), reads[indices, None], [texts[index] for index in indices.tolist()])


def _in_order(batches: Iterator[tuple[Ints, bytearray]]) -> bytes:
    """Return the reads' numbers and their lines, pickled. A read's own lines are sorted as text."""
    numbered: list[tuple[int, bytes]] = []
    for rows, texts in batches:
        numbered += zip(rows[:, 0].tolist(), bytes(texts).splitlines(keepends=True), strict=True)
    numbered.sort()
    return pickle.dumps((np.array([read for read, _ in numbered], np.int64), [line for _, line in numbered]))
