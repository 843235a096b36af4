"""A batch of raw BAM records, the unit that kernels and shuffles work on."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mpirna.formats import _records
from mpirna.formats.arrays import Bytes, Ints, Mask, Rows

ORDINAL_BITS = 16
"""An ordinal is `template << ORDINAL_BITS | n` for the n-th record of the input's template-th read or pair."""

# These are the bits of a BAM record's flag.
PAIRED = 0x1
PROPER_PAIR = 0x2
UNMAPPED = 0x4
MATE_UNMAPPED = 0x8
REVERSE = 0x10
MATE_REVERSE = 0x20
SECOND = 0x80
SECONDARY = 0x100
QC_FAIL = 0x200
DUPLICATE = 0x400
SUPPLEMENTARY = 0x800

_SHAPE = struct.Struct("<II")
"""The start of a batch as bytes: the number of records, and the number of columns in `Records.numbers`."""
HEAD = np.dtype(
    [
        ("size", "<i4"),
        ("contig", "<i4"),
        ("position", "<i4"),
        ("name_length", "u1"),
        ("mapq", "u1"),
        ("bin", "<u2"),
        ("cigar_length", "<u2"),
        ("flag", "<u2"),
        ("length", "<i4"),
        ("mate_contig", "<i4"),
        ("mate_position", "<i4"),
        ("template_length", "<i4"),
    ]
)
"""The fixed fields at the start of a BAM record."""


@dataclass(frozen=True)
class Records:
    """A batch of BAM records.

    Record i is `data[offsets[i]:offsets[i + 1]]`, and `ordinals[i]` gives its order in the input.
    """

    data: Bytes
    offsets: Ints
    ordinals: Ints
    template_numbers: Ints | None = None
    """Each record's template, for a file in which mates lie apart, so that the ordinals cannot tell it."""

    @classmethod
    def parse(cls, data: Bytes, ordinals: Ints | None = None, template_numbers: Ints | None = None) -> Self:
        """Return the whole records at the start of `data`. Without `ordinals`, each counts as a separate template."""
        offsets = _records.find_offsets(data)
        if ordinals is None:
            ordinals = np.arange(len(offsets) - 1, dtype=np.int64) << ORDINAL_BITS
        return cls(data[: offsets[-1]], offsets, ordinals, template_numbers)

    @classmethod
    def join(cls, batches: Sequence["Records"]) -> Self:
        """Return one batch with the records of all these, in order."""
        data = np.concatenate([np.empty(0, np.uint8), *(batch.data for batch in batches)])
        ordinals = np.concatenate([np.empty(0, np.int64), *(batch.ordinals for batch in batches)])
        is_numbered = any(batch.template_numbers is not None for batch in batches)
        offsets = np.cumsum(np.concatenate([[0], *(np.diff(batch.offsets) for batch in batches)]))
        template_numbers = np.concatenate([batch.templates for batch in batches]) if is_numbered else None
        return cls(data, offsets, ordinals, template_numbers)

    @classmethod
    def from_bytes(cls, packed: bytes) -> Self:
        """Return the batch that `to_bytes` packed."""
        count, columns = _SHAPE.unpack_from(packed)
        numbers = np.frombuffer(packed, np.int64, columns * count, _SHAPE.size).reshape(columns, count)
        data = bytearray(memoryview(packed)[_SHAPE.size + numbers.nbytes :])
        return cls.parse(np.frombuffer(data, np.uint8), *numbers)

    def to_bytes(self) -> bytes:
        """Return the batch as bytes: its shape, its columns of numbers, and then the records."""
        columns = [column.data for column in self.numbers]
        return b"".join([_SHAPE.pack(len(self), len(columns)), *columns, self.data.data])

    @property
    def numbers(self) -> list[Ints]:
        """The columns that it holds beside the records' bytes: the ordinals, and the template numbers if it has any."""
        return [column for column in (self.ordinals, self.template_numbers) if column is not None]

    def __len__(self) -> int:
        return len(self.ordinals)

    @property
    def templates(self) -> Ints:
        """The number of each record's template, which is its read or pair."""
        return self.ordinals >> ORDINAL_BITS if self.template_numbers is None else self.template_numbers

    def heads(self) -> Rows:
        """Return a copy of every record's fixed fields, as rows of `HEAD`."""
        return _records.copy_heads(self.data, self.offsets[:-1]).view(HEAD)

    def slice(self, start: int, stop: int) -> "Records":
        """Return the records from `start` up to `stop`, without copying their bytes."""
        offsets = self.offsets[start : stop + 1]
        return self._part(self.data[offsets[0] : offsets[-1]], offsets - offsets[0], np.s_[start:stop])

    def take(self, which: Ints | Mask) -> "Records":
        """Return a copy of the records that these indices or this mask select."""
        starts = self.offsets[:-1][which]
        offsets = np.concatenate([[0], np.cumsum(self.offsets[1:][which] - starts)])
        return self._part(_records.copy_records(self.data, starts, offsets), offsets, which)

    def _part(self, data: Bytes, offsets: Ints, which: Any) -> "Records":
        """Return a batch of these bytes, with the ordinals and template numbers that `which` selects."""
        numbers = None if self.template_numbers is None else self.template_numbers[which]
        return Records(data, offsets, self.ordinals[which], numbers)

    def for_counting(self, with_bases: bool) -> "Records":
        """Return a copy for a counter, in which each record is named by its template's number.

        Counters pair records by name, and some files repeat names.
        """
        data = _records.copy_for_counting(self.data, self.offsets, self.templates, with_bases)
        return Records.parse(data, self.ordinals, self.template_numbers)

    def with_tags(self, tags: Bytes, lengths: Ints) -> "Records":
        """Return a copy in which record i ends with the first `lengths[i]` bytes of `tags[i]`."""
        return Records.parse(_records.copy_with_tails(self.data, self.offsets, tags, lengths), *self.numbers)

    def set_duplicate_flags(self, duplicate: Mask) -> None:
        """Set the duplicate flag where `duplicate` is true and clear it elsewhere, in place."""
        high_byte = self.offsets[:-1] + HEAD.fields["flag"][1] + 1  # type: ignore[index]
        bit = np.uint8(DUPLICATE >> 8)
        self.data[high_byte] = (self.data[high_byte] & ~bit) | (duplicate * bit)

    def in_star_order(self) -> "Records":
        """Return the records sorted by position and then input order, as in STAR's sorted BAM."""
        heads = self.heads()
        # As an unsigned number, the contig -1 of unplaced records sorts last.
        return self.take(np.lexsort((self.ordinals, heads["position"], heads["contig"].astype(np.uint32))))

    def in_htsjdk_order(self) -> "Records":
        """Return the records sorted by position, strand, name and the other fixed fields.

        GATK sorts the reads that it has split in this way.
        """
        starts = _records.starts_in_htsjdk_order(self.data, self.offsets[:-1])
        return self.take(np.searchsorted(self.offsets, starts))
