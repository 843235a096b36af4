"""A user's BAM or CRAM file: what its header and first records say."""

import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Self, cast

import numpy as np
import pysam

from mpirna.errors import MpirnaError
from mpirna.formats import zstd
from mpirna.formats.arrays import Ints
from mpirna.formats.bam import END_OF_FILE
from mpirna.formats.fastq import GLANCED_READS
from mpirna.formats.fastq.qualities import QualityRange, telling_ranges
from mpirna.formats.genome import Genome, contig_mismatch
from mpirna.formats.remote.locations import is_remote

ALREADY_SPLIT = "its reads were already split at introns. Give the file from before SplitNCigarReads."
NOTED_TAGS = ("RX", "CB", "CR")
_ALL_BUT_BASES = cast(list[str], [b"required_fields=0xc0f", b"decode_md=0"])
"""A CRAM record's name, flags, position, qualities and tags can be decoded without the reference."""
_REMOTE_HEAD_BYTES = 32 << 20
_LOWEST_PHRED_64, _HIGHEST_PHRED_33 = 31, 50


@dataclass(frozen=True)
class AlignmentFile:
    path: Path
    is_cram: bool
    groups: list[dict[str, str]]
    """The fields of its @RG lines."""
    contig_count: int
    contigs: bytes
    """Their names and lengths, compressed, since every rank holds those of all files."""
    first_record: int
    """In a BAM file, its virtual offset."""
    is_paired: bool
    is_empty: bool
    qualities: QualityRange
    quality_offset: int
    """An aligner that took Phred+64 for Phred+33 stored qualities that are 31 too high."""
    tags: frozenset[str] = frozenset()
    """The NOTED_TAGS of its first records."""
    first_name: str = ""

    @classmethod
    def inspect(cls, path: Path, quality_offset: int | None) -> Self:
        with _opened(path) as file:
            header, first_record = file.header.to_dict(), file.tell() if file.is_bam else 0
            records = list(islice(file.fetch(until_eof=True), GLANCED_READS)) if file.nreferences else []
            if not file.nreferences and next(file.fetch(until_eof=True), None):
                raise MpirnaError(f"{path}: its reads are not aligned. Convert it with 'samtools fastq'.")
            is_cram, contig_count = file.is_cram, file.nreferences
            contigs = zstd.compress(json.dumps([file.references, file.lengths]).encode())
        if any("SplitNCigarReads" in f"{line.get('ID')} {line.get('PN')}" for line in header.get("PG", [])):
            raise MpirnaError(f"{path}: {ALREADY_SPLIT}")
        groups = header.get("RG", [])
        if len(names := sorted({group["SM"] for group in groups if "SM" in group})) > 1:
            raise MpirnaError(
                f"{path}: its read groups are of several samples, such as {names[0]} and {names[1]}. "
                "Split it with 'samtools split', and give each part its own row in the sheet."
            )
        values = b"".join(bytes(record.query_qualities or b"") for record in records)
        qualities = QualityRange.of(values, len(records))
        is_paired, offset = any(record.is_paired for record in records), quality_offset or _offset_of(qualities)
        file_facts = path, is_cram, groups, contig_count, contigs, first_record
        tags, first_name = frozenset(tag for tag in NOTED_TAGS if any(own.has_tag(tag) for own in records)), ""
        with suppress(IndexError, UnicodeDecodeError):
            first_name = str(records[0].query_name)
        return cls(*file_facts, is_paired, not records, qualities, offset, tags, first_name)

    def contig_numbers(self, genome: Genome) -> Ints:
        """The genome's number for each of the file's contigs, or -1. A file for another reference is refused."""
        lengths = dict(zip(*json.loads(zstd.decompress(self.contigs)), strict=True))
        numbers = {name: number for number, name in enumerate(genome.names)}
        shared = [name for name in lengths if name in numbers]
        if not shared:
            raise MpirnaError(f"{self.path}: {contig_mismatch(list(lengths), genome)}")
        misspelt = [name for name in lengths if name not in numbers and _other_spelling(name) in numbers]
        if sum(map(lengths.__getitem__, misspelt)) > sum(map(lengths.__getitem__, shared)):
            raise MpirnaError(f"{self.path}: it has {_lacking(misspelt[0], genome)}")
        for name in shared:
            if (ours := int(genome.lengths[numbers[name]])) != lengths[name]:
                raise MpirnaError(
                    f"{self.path}: contig {name} has {lengths[name]:,} bases there, but {ours:,} in the genome. "
                    "Give the --genome that the reads were aligned to."
                )
        return np.array([numbers.get(name, -1) for name in self._names()], np.int64)

    def lacking_contig(self, number: int, genome: Genome) -> str:
        """What to tell the user about one that matters."""
        return _lacking(self._names()[number], genome)

    def _names(self) -> list[str]:
        return list(json.loads(zstd.decompress(self.contigs))[0])


def first_alignments(path: Path, tag: str) -> list[tuple[str, int, str]]:
    """Return the name, the position and the text of this tag for each of the file's first reads."""
    found = []
    with _opened(path) as file:
        for record in islice(file.fetch(until_eof=True), GLANCED_READS):
            with suppress(UnicodeDecodeError):
                value = record.get_tag(tag) if record.has_tag(tag) else ""
                found.append((str(record.query_name), record.reference_start, value if isinstance(value, str) else ""))
    # The records of one read would make its UMI look common.
    return list({name: (name, position, value) for name, position, value in reversed(found)}.values())[::-1]


def inspect_files(paths: Sequence[Path], quality_offset: int | None) -> list[AlignmentFile]:
    """The lanes of one sample."""
    files = [AlignmentFile.inspect(path, quality_offset) for path in paths]
    ranges = telling_ranges([file.qualities for file in files], _LOWEST_PHRED_64, _HIGHEST_PHRED_33)
    return [
        replace(file, quality_offset=quality_offset or _offset_of(telling))
        for file, telling in zip(files, ranges, strict=True)
    ]


def _offset_of(qualities: QualityRange) -> int:
    return 64 if qualities.lowest >= _LOWEST_PHRED_64 and qualities.highest > _HIGHEST_PHRED_33 else 33


def _other_spelling(name: str) -> str:
    return name.removeprefix("chr") if name.startswith("chr") else f"chr{name}"


def _lacking(name: str, genome: Genome) -> str:
    if (other := _other_spelling(name)) in genome.names:
        fix = "They differ by the 'chr' prefix: add it to one file or remove it from the other."
        return f"contig {name}, but the genome has {other}. {fix}"
    return f"contig {name}, but the genome lacks it. Give the --genome that the reads were aligned to."


def keep_htslib_local() -> None:
    """It would ask a public server for a reference that it cannot find, and print its own messages."""
    os.environ["REF_PATH"] = os.devnull
    pysam.set_verbosity(0)


@contextmanager
def _opened(path: Path) -> Iterator[pysam.AlignmentFile]:
    keep_htslib_local()
    with path.open("rb") as raw:
        if not raw.read(4).startswith((b"\x1f\x8b\x08\x04", b"CRAM")):
            raise MpirnaError(f"{path}: not a BAM or CRAM file. Convert SAM with 'samtools view -b'.")
    try:
        with _on_disk(path) as name, pysam.AlignmentFile(name, check_sq=False, format_options=_ALL_BUT_BASES) as file:
            if not (file.is_bam or file.is_cram):
                raise MpirnaError(f"{path}: not a BAM or CRAM file. Convert SAM with 'samtools view -b'.")
            yield file
    except (OSError, ValueError) as error:
        raise damaged(path, error) from error


@contextmanager
def _on_disk(path: Path) -> Iterator[str]:
    """The file, or for one on S3 its start and its closing block."""
    if not is_remote(path):
        yield str(path.absolute())
        return
    with path.open("rb") as raw, tempfile.NamedTemporaryFile(prefix="mpirna-") as copy:
        copy.write(raw.read(_REMOTE_HEAD_BYTES))
        raw.seek(max(raw.tell(), path.stat().st_size - len(END_OF_FILE)))
        copy.write(raw.read())
        copy.flush()
        yield copy.name


def damaged(path: Path, cause: object) -> MpirnaError:
    return MpirnaError(f"{path}: the file is truncated or damaged ({cause}). Copy it again.")
