"""Reading any run of a CRAM file's containers, with no index: htslib decodes a small file made of them."""

import os
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import IO

import pysam
from pysam.utils import SamtoolsError

from mpirna.errors import MpirnaError
from mpirna.formats.bam import read_bam
from mpirna.formats.bam.alignment_file import AlignmentFile, damaged, keep_htslib_local
from mpirna.formats.bam.spans import Span
from mpirna.formats.records import Records

_DEFINITION_BYTES = 26
_END_OF_FILE_START = 4542278
"""What the empty container that closes a file gives as its position."""


def cram_spans(file: AlignmentFile, span_bytes: int) -> list[range]:
    with file.path.open("rb") as stream:
        version, size, position = _skip_header(stream), file.path.stat().st_size, 0
        edges = [stream.tell()]
        while stream.tell() < size:
            position = _skip_container(stream, version)
            if stream.tell() - edges[-1] >= span_bytes or stream.tell() == size:
                edges.append(stream.tell())
        if (position, stream.tell()) != (_END_OF_FILE_START, size):
            raise damaged(file.path, "it lacks CRAM's closing container")
    return [range(*pair) for pair in pairwise(edges)]


def read_cram_span(file: AlignmentFile, span: range, fasta: Path, scratch: Path) -> Span:
    keep_htslib_local()
    with file.path.open("rb") as stream, tempfile.TemporaryDirectory(dir=scratch) as folder:
        cram, bam = Path(folder, "span.cram"), Path(folder, "span.bam")
        _skip_header(stream)
        with cram.open("wb") as out:
            for part in (range(stream.tell()), span):
                stream.seek(part.start)
                out.write(stream.read(len(part)))
        try:
            pysam.view("-u", "--no-PG", "-T", str(fasta), "-o", str(bam), str(cram), catch_stdout=False)
        except SamtoolsError as error:
            raise MpirnaError(
                f"{file.path}: it cannot be decoded after byte {span.start:,}. Either it is damaged, or it was "
                "written against other bases than those of --genome, or has reads on contigs that the genome lacks. "
                "Give the FASTA file that it was made with."
            ) from error
        return Span(Records.parse(Records.join(list(read_bam(bam))).data))


def _skip_header(stream: IO[bytes]) -> int:
    """Returns the format's major version."""
    version = stream.read(_DEFINITION_BYTES)[4]
    _skip_container(stream, version)
    return version


def _skip_container(stream: IO[bytes], version: int) -> int:
    """Returns the position of its first record."""
    size = int.from_bytes(stream.read(4), "little")
    # Contig, position, span, records; records before it, bases; blocks, and the number of slices.
    _, position, *_, slices = (_number(stream, most) for most in (4, 4, 4, 4, 8, 8, 4, 4))
    for _ in range(min(slices, 1 << 16)):
        _number(stream, 4)
    stream.seek(size + 4 if version >= 3 else size, os.SEEK_CUR)
    return position


def _number(stream: IO[bytes], most_bytes: int) -> int:
    """ITF8 or LTF8, in which leading one bits count the bytes that follow. It is right below 2^28."""
    first = int.from_bytes(stream.read(1))
    more = min(8 - (first ^ 0xFF).bit_length(), most_bytes)
    return (first & 0x7F >> more) << 8 * more | int.from_bytes(stream.read(more))
