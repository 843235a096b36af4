"""A rank's alignments wait on scratch, in a file for each sample, until they are worth a call of a tool."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from mpirna.formats.bam import as_blocks, unsorted_header
from mpirna.formats.bam.growing import GrowingBam
from mpirna.formats.genome import Genome
from mpirna.formats.records import Records
from mpirna.genomics.aligned_batch import by_sample

MAX_FILES = 64
"""A call gets no more, since featureCounts holds a number for every exon and file."""


class CallKind(NamedTuple):
    """What the samples of one call must have in common."""

    is_paired: bool
    strands: tuple[str, ...]


class DueFiles(NamedTuple):
    """The files of one call. The call may write into their folder, which is removed afterwards."""

    folder: Path
    kind: CallKind
    reads_by_sample: dict[int, int]

    @property
    def names(self) -> list[str]:
        return [f"{number}.bam" for number in self.reads_by_sample]


class WaitingBams:
    def __init__(
        self, folder: Path, genome: Genome, with_bases: bool, compression: int, kind_of: Callable[[int], CallKind]
    ) -> None:
        """`kind_of` is asked about a sample each time that its file may be due."""
        self._folder = folder
        self._header = as_blocks(unsorted_header(genome))
        self._with_bases = with_bases
        self._compression = compression if with_bases else 0
        self._kind_of = kind_of
        self._files: dict[int, GrowingBam] = {}
        folder.mkdir(parents=True)

    def add(self, records: Records) -> None:
        """Add whole templates, whose numbers tell their samples."""
        for number, stretch in by_sample(records.for_counting(self._with_bases)):
            if number not in self._files:
                self._files[number] = GrowingBam(self._folder / f"{number}.bam", self._header)
            self._files[number].add(stretch, self._compression)

    def take_due(self, enough_reads: int) -> Iterator[DueFiles]:
        """Yield all files once they hold so many reads together, and until then only those that fill a call."""
        if sum(file.reads for file in self._files.values()) >= enough_reads:
            return self.take_all()
        return self._take(min_files=MAX_FILES) if len(self._files) >= MAX_FILES else iter(())

    def take_all(self) -> Iterator[DueFiles]:
        return self._take(min_files=1)

    def _take(self, min_files: int) -> Iterator[DueFiles]:
        samples_by_kind = defaultdict[CallKind, list[int]](list)
        for number in self._files:
            samples_by_kind[self._kind_of(number)].append(number)
        folder = self._folder / "call"
        for kind, numbers in samples_by_kind.items():
            for start in range(0, len(numbers) + 1 - min_files, MAX_FILES):
                files = {number: self._files.pop(number) for number in numbers[start : start + MAX_FILES]}
                folder.mkdir()
                for number, file in files.items():
                    file.finish().rename(folder / f"{number}.bam")
                yield DueFiles(folder, kind, {number: file.reads for number, file in files.items()})
                shutil.rmtree(folder)
