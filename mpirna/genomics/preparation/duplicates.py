"""Duplicate marking with the results of Picard's MarkDuplicates, on reads that need not be sorted.

Each template becomes a few rows of `ENDS`. Rows that share a bucket are judged together, wherever their reads
are, and the verdicts come back to the reads as one bit per template.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mpirna.formats.arrays import Bytes, Ints, Rows
from mpirna.formats.bam import ReadGroup
from mpirna.formats.records import DUPLICATE, SECONDARY, SUPPLEMENTARY, UNMAPPED, Records
from mpirna.genomics.preparation import _duplicate_sets, _read_ends
from mpirna.genomics.record_checks import check_records, group_numbers

ENDS = np.dtype(
    [
        ("low", "<i8"),
        ("high", "<i8"),
        ("template", "<i8"),
        ("position", "<i4"),
        ("x", "<i2"),
        ("y", "<i2"),
        ("tile", "<i2"),
        ("score", "<i2"),
        ("library", "<u2"),
        ("group", "<u2"),
        ("kind", "u1"),
        ("strands", "u1"),
        ("first_is_reverse", "u1"),
        ("padding", "u1"),
    ]
)
"""The fields are explained in read_end.pxd."""
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Duplicates:
    """The duplicates that were found among a sample's templates."""

    bits: Bytes
    """Bit t says that template t is a duplicate."""
    optical: Ints
    """The number of optical duplicate pairs in each library."""

    @classmethod
    def none_of(cls, templates: int, groups: Sequence[ReadGroup]) -> "Duplicates":
        """Make an object for this many templates, of which none is a duplicate."""
        bits = np.zeros(templates // 8 + 1, np.uint8)
        optical = np.zeros(len(libraries_of(groups)), np.int64)
        return cls(bits, optical)

    def add(self, templates: Ints, optical: Ints | int = 0) -> None:
        """Mark these templates as duplicates, and add to each library's optical duplicate pairs."""
        np.bitwise_or.at(self.bits, templates >> 3, (1 << (templates & 7)).astype(np.uint8))
        self.optical[:] += optical

    def merge(self, other: "Duplicates") -> "Duplicates":
        return Duplicates(self.bits | other.bits, self.optical + other.optical)


def libraries_of(groups: Sequence[ReadGroup]) -> list[str]:
    """Return the distinct libraries of the read groups, sorted."""
    return sorted({group.library for group in groups})


def library_numbers(groups: Sequence[ReadGroup]) -> Ints:
    """Return the index in `libraries_of(groups)` of each group's library."""
    libraries = libraries_of(groups)
    return np.array([libraries.index(group.library) for group in groups], np.int64)


def read_ends(records: Records, groups: Sequence[ReadGroup], with_pair_ends: bool) -> Rows:
    """Return a row of ENDS for each pair or lone read.

    `with_pair_ends` adds a row for each mate of a pair. Those rows are needed only to judge lone reads.
    """
    check_records(records)
    rows = _read_ends.describe_templates(
        records.data,
        records.offsets[:-1],
        records.templates,
        group_numbers(records, groups),
        library_numbers(groups),
        with_pair_ends,
    )
    return rows.view(ENDS)


def bucket_of(ends: Rows, bucket_count: int) -> Ints:
    """Return a bucket for each row. Rows that must be judged together share a bucket."""
    return _set_hashes(ends) % bucket_count


def find_duplicates(ends: Rows, library_count: int) -> tuple[Ints, Ints]:
    """Return the sorted templates that are duplicates, and the number of optical duplicate pairs in each library."""
    if len(ends) and ends["library"].max() >= library_count:
        raise ValueError(f"the rows name more than {library_count} libraries")
    hashes = _set_hashes(ends)
    order = np.argsort(hashes)
    optical = np.zeros(library_count, np.int64)
    duplicates = _duplicate_sets.judge_sets(ends.take(order).view(np.uint8), hashes[order], optical)
    return np.sort(duplicates), optical


def flag_duplicates(records: Records, duplicate_bits: Bytes, bit_numbers: Ints | None = None) -> None:
    """Flag the mapped primary records of the templates whose bit is set, and unflag all others.

    A record's bit is that of its template's number, unless `bit_numbers` gives one for each record.
    """
    templates = records.templates if bit_numbers is None else bit_numbers
    is_duplicate = (duplicate_bits[templates >> 3] >> (templates & 7)) & 1 == 1
    is_mapped_primary = records.heads()["flag"] & (UNMAPPED | SECONDARY | SUPPLEMENTARY) == 0
    records.set_duplicate_flags(is_duplicate & is_mapped_primary)


def without_duplicates(records: Records) -> Records:
    """Return the templates that are not flagged. Only a read's primary records have the flag."""
    duplicates = records.templates[records.heads()["flag"] & DUPLICATE != 0]
    return records.take(~np.isin(records.templates, duplicates))


def _set_hashes(ends: Rows) -> Ints:
    """Return a non-negative hash for each row, which is equal for rows that may be duplicates of one another."""
    mixed = np.zeros(len(ends), np.uint64)
    for field in ("low", "high", "strands", "library"):
        mixed ^= ends[field].astype(np.uint64)
        mixed *= _HASH_MULTIPLIER
        mixed ^= mixed >> np.uint64(32)
    return (mixed >> np.uint64(1)).astype(np.int64)
