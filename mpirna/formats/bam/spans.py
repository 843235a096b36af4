"""Reading any stretch of a BAM file's bytes, with no index.

A span has the BGZF blocks that start in it, and the records that start in those. Where its first record starts
is a guess, which the end of the span before it then confirms.
"""

import re
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
from isal import isal_zlib

from mpirna.formats import _records
from mpirna.formats.arrays import Bytes
from mpirna.formats.bam.alignment_file import AlignmentFile, damaged
from mpirna.formats.files import INFLATE_ERROR
from mpirna.formats.records import Records

LONGEST_RECORD = 1 << 18
_LONGEST_BLOCK = 1 << 16
_BLOCK_HEAD = re.compile(rb"\x1f\x8b\x08\x04.{6}\x06\x00BC\x02\x00(..)", re.DOTALL)
_BLOCK_HEAD_BYTES = 18


class Span(NamedTuple):
    records: Records
    skipped: int = 0
    """Bytes at its start that belong to an earlier record. It must be the `overhang` of the span before."""
    overhang: int = 0


def bam_spans(file: AlignmentFile, span_bytes: int) -> list[range]:
    size = file.path.stat().st_size
    return [range(start, min(start + span_bytes, size)) for start in range(file.first_record >> 16, size, span_bytes)]


def read_bam_span(file: AlignmentFile, span: range) -> Span:
    try:
        data, own = _inflated(file, span)
        is_first = span.start == file.first_record >> 16
        first = file.first_record & 0xFFFF if is_first else _records.guess_first_offset(data, file.contig_count)
        records = Records.parse(data[first:])
    except (ValueError, INFLATE_ERROR) as error:
        raise damaged(file.path, f"{error}, after byte {span.start:,}") from error
    records = records.slice(0, int(np.searchsorted(records.offsets[:-1], own - first)))
    if (overhang := first + len(records.data) - own) < 0:
        raise damaged(file.path, f"a record after byte {span.start:,} is cut off or over {LONGEST_RECORD:,} bytes")
    return Span(records, first, overhang)


def _inflated(file: AlignmentFile, span: range) -> tuple[Bytes, int]:
    """The span's blocks and enough of the next to end its last record, and the size of the first part."""
    data, own = bytearray(), 0
    with file.path.open("rb") as stream:
        for start, block in _blocks_from(stream, span.start):
            data += block
            if start < span.stop:
                own = len(data)
            elif len(data) - own >= LONGEST_RECORD:
                break
    return np.frombuffer(data, np.uint8), own


def _blocks_from(stream: IO[bytes], at: int) -> Iterator[tuple[int, bytes]]:
    stream.seek(at)
    if first := _BLOCK_HEAD.search(stream.read(_LONGEST_BLOCK + _BLOCK_HEAD_BYTES)):
        at = stream.seek(at + first.start())
    while head := stream.read(_BLOCK_HEAD_BYTES):
        if not (found := _BLOCK_HEAD.match(head)):
            raise ValueError("a block is not BGZF")
        block = head + stream.read(max(0, int.from_bytes(found[1], "little") + 1 - len(head)))
        yield at, isal_zlib.decompress(block, wbits=31)
        at += len(block)
