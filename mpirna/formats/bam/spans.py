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
"""The header of a BGZF block. Its group is the block's size less one."""
_BLOCK_HEAD_BYTES = 18
_GZIP = 31
"""The `wbits` with which zlib reads a gzip header and trailer."""


class Span(NamedTuple):
    """The records that start in one stretch of a file."""

    records: Records
    skipped: int = 0
    """The number of bytes at its start that belong to an earlier record. It must be the previous span's `overhang`."""
    overhang: int = 0
    """The number of bytes by which its last record reaches into the next span."""


def bam_spans(file: AlignmentFile, span_bytes: int) -> list[range]:
    """Cut the file into ranges of `span_bytes`, from the block in which its first record starts."""
    size = file.path.stat().st_size
    first_block, _ = _first_record_at(file)
    return [range(start, min(start + span_bytes, size)) for start in range(first_block, size, span_bytes)]


def read_bam_span(file: AlignmentFile, span: range) -> Span:
    """Return the records that start in the blocks that start in this range of bytes."""
    first_block, offset_in_block = _first_record_at(file)
    try:
        data, span_size = _inflated(file, span)
        is_first = span.start == first_block
        skipped = offset_in_block if is_first else _records.guess_first_offset(data, file.contig_count)
        records = Records.parse(data[skipped:])
    except (ValueError, INFLATE_ERROR) as error:
        raise damaged(file.path, f"{error}, after byte {span.start:,}") from error
    records_in_span = int(np.searchsorted(records.offsets[:-1], span_size - skipped))
    records = records.slice(0, records_in_span)
    overhang = skipped + len(records.data) - span_size
    if overhang < 0:
        raise damaged(file.path, f"a record after byte {span.start:,} is cut off or over {LONGEST_RECORD:,} bytes")
    return Span(records, skipped, overhang)


def _first_record_at(file: AlignmentFile) -> tuple[int, int]:
    """Return the offset of the block in which the file's first record starts, and the record's offset within it."""
    return file.first_record >> 16, file.first_record & 0xFFFF


def _inflated(file: AlignmentFile, span: range) -> tuple[Bytes, int]:
    """Inflate the span's blocks, and enough of the next span's to end its last record.

    Return the data, and how many of its bytes come from the span's blocks.
    """
    data = bytearray()
    span_size = 0
    with file.path.open("rb") as stream:
        for start, block in _blocks_from(stream, span.start):
            data += block
            if start < span.stop:
                span_size = len(data)
            elif len(data) - span_size >= LONGEST_RECORD:
                break
    return np.frombuffer(data, np.uint8), span_size


def _blocks_from(stream: IO[bytes], offset: int) -> Iterator[tuple[int, bytes]]:
    """Yield the offset and the inflated data of each block that starts at or after `offset`."""
    stream.seek(offset)
    first_head = _BLOCK_HEAD.search(stream.read(_LONGEST_BLOCK + _BLOCK_HEAD_BYTES))
    if first_head:
        offset = stream.seek(offset + first_head.start())
    while head := stream.read(_BLOCK_HEAD_BYTES):
        found = _BLOCK_HEAD.match(head)
        if not found:
            raise ValueError("a block is not BGZF")
        block_size = int.from_bytes(found[1], "little") + 1
        block = head + stream.read(max(0, block_size - len(head)))
        yield offset, isal_zlib.decompress(block, wbits=_GZIP)
        offset += len(block)
