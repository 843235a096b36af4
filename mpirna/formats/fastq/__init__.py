"""FASTQ files as chunks of bytes: cut by one reader, and checked by whoever receives them."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.bam import ReadGroup
from mpirna.formats.fastq import _fastq
from mpirna.formats.files import BLOCK_BYTES, open_with_source
from mpirna.formats.records import ORDINAL_BITS, Records

GLANCED_READS, INSPECTED_READS = 1000, 10_000
LONGEST_LINE = 1 << 20
LARGEST_CHUNK_READS = 1_000_000
MAX_LANES = 1 << 16
"""As many as a stamp has room for."""


@dataclass(frozen=True)
class Lane:
    """One FASTQ file or one pair of them: the reads of read group number `group`."""

    files: tuple[Path, ...]
    group: int
    quality_offset: int
    is_empty: bool = False
    is_interleaved: bool = False
    drops_mate_numbers: bool = False
    """Whether its names are like NAME/1:UMI, and those UMIs are wanted."""

    @property
    def is_paired(self) -> bool:
        return self.is_interleaved or len(self.files) == 2


@dataclass(frozen=True)
class Reads:
    """Checked reads in Phred+33, their names stamped with their place in the input."""

    mates: list[bytes]
    count: int
    bases: int
    dropped: int = 0
    """By pre-processing."""


@dataclass(frozen=True)
class Chunk:
    lane: Lane
    mates: list[bytes]
    first_record: int
    """Counted from zero within the lane, and `first_template` within the sample."""
    first_template: int
    progress: float
    """The share of the sample's files that has been read."""
    fault: str = ""
    """Why the files could not be read from here on."""
    count: int = 0
    """Its reads or pairs, by the reader's count of lines."""

    def checked(self, stamped: bool = True) -> Reads:
        if self.fault:
            raise MpirnaError(self.fault)
        lane, is_mixed = self.lane, self.lane.is_interleaved
        mates = _fastq.split_pairs(self.mates[0]) if is_mixed else self.mates
        try:
            return Reads(
                *_fastq.clean_reads(mates, stamped, lane.group, self.first_template, lane.quality_offset, is_mixed)
            )
        except _fastq.BadRecord as error:
            mate, index, problem = error.args
            raise MpirnaError(f"{self.record_in_words(index, mate)}: {problem}") from None

    def record_in_words(self, index: int, mate: int = 0) -> str:
        files, before = self.lane.files, self.first_record + index
        file, record = (files[0], 2 * before + mate) if self.lane.is_interleaved else (files[mate], before)
        return f"{file}, record {record + 1:,}"


def read_chunks(lanes: Sequence[Lane], chunk_reads: int) -> Generator[Chunk, None, None]:
    return _chunks(lanes, lambda before: chunk_reads)


def head_chunks(lanes: Sequence[Lane], chunk_reads: int) -> Generator[Chunk, None, None]:
    """The sample's first INSPECTED_READS reads, whatever its lanes and the size of chunks."""
    return _chunks(lanes, lambda before: min(chunk_reads, INSPECTED_READS - before))


def _chunks(lanes: Sequence[Lane], size_after: Callable[[int], int]) -> Generator[Chunk, None, None]:
    """Cut by counting lines, until `size_after` so many reads is zero. A thread inflates each mate's file."""
    templates = 0
    with ThreadPoolExecutor(2) as threads:
        for number, lane in enumerate(lanes):
            cutters, before = [_Cutter(file) for file in lane.files], templates
            lines_each = 8 if lane.is_interleaved else 4
            while size := size_after(templates):
                try:
                    mates, lines = zip(*threads.map(_Cutter.cut, cutters, repeat(size * lines_each)), strict=True)
                except MpirnaError as error:
                    yield Chunk(lane, [], templates - before, templates, 1.0, fault=str(error))
                    return
                if not any(mates):
                    break
                if count := -(-max(lines) // lines_each):
                    progress = (number + cutters[0].share_read) / len(lanes)
                    yield Chunk(lane, list(mates), templates - before, templates, progress, count=count)
                    templates += count


def first_names(path: Path, count: int) -> list[bytes]:
    """Unchecked, and with their '@'."""
    lines = _Cutter(path).cut(4 * count)[0].rstrip()
    return [(header.split() or [b""])[0] for header in lines.split(b"\n")[::4]] if lines else []


class _Cutter:
    def __init__(self, path: Path) -> None:
        self._blocks, self._block, self._start = _blocks(path), b"", 0
        self.share_read = 0.0

    def cut(self, wanted: int) -> tuple[bytes, int]:
        """The next so many lines, or those that are left, and their number without blank ones at the end."""
        parts, lines = [], 0
        while lines < wanted:
            if self._start == len(self._block):
                (self._block, self.share_read), self._start = next(self._blocks, (b"", 1.0)), 0
                if not self._block:
                    break
            end, found = _fastq.skip_lines(self._block, self._start, wanted - lines)
            parts.append(memoryview(self._block)[self._start : end])
            self._start, lines = end, lines + found
        data = b"".join(parts)
        filled = len(data.rstrip())
        return data, lines - data.count(b"\n", filled) + bool(filled)


def _blocks(path: Path) -> Iterator[tuple[bytes, float]]:
    """Each with the share of the file that has been read."""
    with open_with_source(path) as (stream, source):
        size = max(path.stat().st_size, 1)
        while block := stream.read(BLOCK_BYTES):
            if len(block) >= LONGEST_LINE and b"\n" not in block:
                raise MpirnaError(f"{path}: a line is longer than {LONGEST_LINE:,} bytes. Is this a FASTQ file?")
            yield block, source.tell() / size


def unstamped(batches: Iterable[Records], groups: Sequence[ReadGroup]) -> Iterator[Records]:
    """An aligner's output with the reads' own names, read groups and ordinals, in batches of whole templates."""
    held, ids = Records.join([]), [group.id for group in groups]
    for batch in batches:
        data, templates = _fastq.unstamp_records(batch.data, batch.offsets, ids)
        records = Records.join([held, Records.parse(data, templates << ORDINAL_BITS)])
        templates, indexes = records.templates, np.arange(len(records))
        first_of_template = np.maximum.accumulate(indexes * (templates != np.roll(templates, 1)))
        records.ordinals[:] = (templates << ORDINAL_BITS) + indexes - first_of_template
        whole = int(first_of_template[-1])
        held = records.slice(whole, len(records))
        if whole:
            yield records.slice(0, whole)
    if len(held):
        yield held
