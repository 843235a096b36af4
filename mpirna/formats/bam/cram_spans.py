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
"""The size of the file definition, with which a CRAM file starts."""
_END_OF_FILE_START = 4542278
"""The position that the empty container at the end of a file gives."""
_ITF8 = 4
_LTF8 = 8
"""For each of CRAM's two kinds of number, the most bytes that can follow its first."""
_CONTAINER_FIELDS = (_ITF8, _ITF8, _ITF8, _ITF8, _LTF8, _LTF8, _ITF8, _ITF8)
"""The numbers in a container's header: contig, position, span, records, records before it, bases, blocks and slices."""
_MAX_SLICES = 1 << 16
_CHECKSUM_BYTES = 4


def cram_spans(file: AlignmentFile, span_bytes: int) -> list[range]:
    """Cut the file into ranges of bytes that hold whole containers, each of about `span_bytes`."""
    with file.path.open("rb") as stream:
        version = _skip_header(stream)
        size = file.path.stat().st_size
        position = 0
        edges = [stream.tell()]
        while stream.tell() < size:
            position = _skip_container(stream, version)
            if stream.tell() - edges[-1] >= span_bytes or stream.tell() == size:
                edges.append(stream.tell())
        if position != _END_OF_FILE_START or stream.tell() != size:
            raise damaged(file.path, "it lacks CRAM's closing container")
    return [range(start, stop) for start, stop in pairwise(edges)]


def read_cram_span(file: AlignmentFile, span: range, fasta: Path, scratch: Path) -> Span:
    """Return the records of a span. Its containers are copied behind the file's header, and converted to BAM."""
    keep_htslib_local()
    with file.path.open("rb") as stream, tempfile.TemporaryDirectory(dir=scratch) as folder:
        cram = Path(folder, "span.cram")
        bam = Path(folder, "span.bam")
        _skip_header(stream)
        header = range(stream.tell())
        with cram.open("wb") as out:
            for part in (header, span):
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
    """Move past the file definition and the header's container, and return the format's major version."""
    version = stream.read(_DEFINITION_BYTES)[4]
    _skip_container(stream, version)
    return version


def _skip_container(stream: IO[bytes], version: int) -> int:
    """Move past one container, and return the position of its first record."""
    size = int.from_bytes(stream.read(4), "little")
    _, position, *_, slices = (_read_number(stream, kind) for kind in _CONTAINER_FIELDS)
    # The offset of each slice follows.
    for _ in range(min(slices, _MAX_SLICES)):
        _read_number(stream, _ITF8)
    if version >= 3:
        size += _CHECKSUM_BYTES
    stream.seek(size, os.SEEK_CUR)
    return position


def _read_number(stream: IO[bytes], max_extra_bytes: int) -> int:
    """Read an ITF8 or LTF8 number, whose leading one bits count the bytes that follow. It is right below 2^28."""
    first = int.from_bytes(stream.read(1))
    leading_ones = 8 - (first ^ 0xFF).bit_length()
    extra_bytes = min(leading_ones, max_extra_bytes)
    high_bits = first & (0x7F >> extra_bytes)
    return (high_bits << (8 * extra_bytes)) | int.from_bytes(stream.read(extra_bytes))
