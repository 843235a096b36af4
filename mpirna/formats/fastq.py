"""FASTQ files as chunks of bytes: cut by one reader, and checked by whoever receives them."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats import _fastq
from mpirna.formats.bam import ReadGroup
from mpirna.formats.files import BLOCK_BYTES, open_input
from mpirna.formats.records import ORDINAL_BITS, Records

INSPECTED_READS = 10_000
LONGEST_LINE = 1 << 20
LARGEST_CHUNK_READS = 1_000_000


@dataclass(frozen=True)
class Lane:
    """One FASTQ file or one pair of them: the reads of read group number `group`."""

    files: tuple[Path, ...]
    group: int
    quality_offset: int

    @classmethod
    def inspect(cls, files: Sequence[Path], group: int, quality_offset: int | None) -> Self:
        """Check the first reads, and infer from them the quality encoding if none is given."""
        for file in files:
            if file.exists() and not file.is_file():
                raise MpirnaError(f"{file}: not a regular file. Save the reads to a FASTQ file first.")
        if len(files) == 2 and all(map(Path.exists, files)) and files[0].samefile(files[1]):
            raise MpirnaError(f"{files[0]}: given as both mates. Name the R2 file second, or none for single-end.")
        with closing(read_chunks([cls(tuple(files), group, 33)], INSPECTED_READS)) as chunks:
            first = next(chunks, None)
        if first is None or not (reads := first.checked()).count:
            raise MpirnaError(f"{files[0]}: the file holds no reads. Check the step that made it.")
        return cls(tuple(files), group, quality_offset or _infer_quality_offset(reads.mates, files[0]))


@dataclass(frozen=True)
class Reads:
    """Checked reads in Phred+33, their names stamped with their place in the input."""

    mates: list[bytes]
    count: int
    bases: int


@dataclass(frozen=True)
class Chunk:
    lane: Lane
    mates: list[bytes]
    first_record: int
    """Counted from zero within the lane, and `first_template` within the sample."""
    first_template: int
    progress: float
    """The share of the sample's files that has been read."""

    def checked(self) -> Reads:
        try:
            lane = self.lane
            return Reads(*_fastq.stamp_reads(self.mates, lane.group, self.first_template, lane.quality_offset))
        except _fastq.BadRecord as error:
            mate, index, problem = error.args
            place = f"{self.lane.files[mate]}, record {self.first_record + index + 1:,}"
            raise MpirnaError(f"{place}: {problem}") from None


def read_chunks(lanes: Sequence[Lane], chunk_reads: int) -> Generator[Chunk, None, None]:
    """Cut the lanes' files into chunks by counting lines. A thread inflates each mate's file."""
    templates = 0
    with ThreadPoolExecutor(2) as threads:
        for number, lane in enumerate(lanes):
            cutters = [_cut(file, 4 * chunk_reads) for file in lane.files]
            records = 0
            while True:
                pieces = list(threads.map(lambda cutter: next(cutter, (b"", 1.0)), cutters))
                if not any(data for data, _ in pieces):
                    break
                progress = (number + pieces[0][1]) / len(lanes)
                yield Chunk(lane, [data for data, _ in pieces], records, templates + records, progress)
                records += chunk_reads
            templates += records


def _cut(path: Path, lines: int) -> Iterator[tuple[bytes, float]]:
    """Pieces of so many lines, each with the share of the file that has been read."""
    with open_input(path) as stream:
        size = max(path.stat().st_size, 1)
        parts: list[memoryview] = []
        missing = lines
        while block := stream.read(BLOCK_BYTES):
            if len(block) >= LONGEST_LINE and b"\n" not in block:
                raise MpirnaError(f"{path}: a line is longer than {LONGEST_LINE:,} bytes. Is this a FASTQ file?")
            start = 0
            while start < len(block):
                end, found = _fastq.skip_lines(block, start, missing)
                parts.append(memoryview(block)[start:end])
                start, missing = end, missing - found
                if not missing:
                    yield b"".join(parts), os.lseek(stream.fileno(), 0, os.SEEK_CUR) / size
                    parts, missing = [], lines
        yield b"".join(parts), 1.0


def _infer_quality_offset(mates: Sequence[bytes], file: Path) -> int:
    lines = [line for data in mates for line in data.split(b"\n")[3::4] if line != b"!"]
    letters = np.frombuffer(b"".join(lines) or b"!", np.uint8)
    lowest, highest = chr(letters.min()), chr(letters.max())
    # No Phred+64 quality is below '@'. Phred+33 short reads stop near 'K', and Phred+64 ones go far beyond.
    if lowest < ";" or highest <= "K":
        return 33
    if lowest >= "@" and "T" <= highest <= "j":
        return 64
    raise MpirnaError(
        f"{file}: the first reads' qualities run from '{lowest}' to '{highest}', which could be Phred+33, "
        "Phred+64 or Solexa. Set --quality-offset to 33 or 64; convert Solexa qualities first."
    )


def unstamped(batches: Iterable[Records], groups: Sequence[ReadGroup]) -> Iterator[Records]:
    """An aligner's output with the reads' own names, read groups and ordinals, in batches of whole templates."""
    held = Records.join([])
    for batch in batches:
        data, templates = _fastq.unstamp_records(batch.data, batch.offsets, [group.id for group in groups])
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
