"""A batch of an aligner's output, seen read by read."""

import numpy as np
from numpy.typing import ArrayLike

from mpirna.formats.arrays import Ints, Mask
from mpirna.formats.records import SECONDARY, SUPPLEMENTARY, UNMAPPED, Records
from mpirna.genomics import _alignments


class AlignedReads:
    """Records grouped by read. A *read* is a single read or a pair, and its records lie side by side."""

    def __init__(self, records: Records) -> None:
        self.records = records
        self.heads = records.heads()
        self.firsts = np.flatnonzero(np.diff(records.templates, prepend=-1))
        """The index of each read's first record."""

        # These masks have an entry per record.
        flags = self.heads["flag"]
        self.is_mapped: Mask = flags & UNMAPPED == 0
        self.is_primary: Mask = flags & (SECONDARY | SUPPLEMENTARY) == 0
        self.has_other_places: Mask = self.is_mapped & ((self.tag("NH") > 1) | (flags & SECONDARY != 0))

        # These masks have an entry per read.
        self.unmapped: Mask = ~self.any(self.is_mapped)
        self.multi_mapped: Mask = self.any(self.has_other_places)
        self.uniquely_mapped: Mask = ~self.unmapped & ~self.multi_mapped

    def tag(self, name: str) -> Ints:
        """Return the tag's unsigned value for each record.

        A text tag gives the code of its first letter, and a missing tag gives 0.
        """
        return _alignments.tag_values(self.records.data, self.records.offsets, name.encode())

    def sum(self, per_record: ArrayLike) -> Ints:
        """Return, for each read, the sum of its records' values."""
        sums: Ints = np.add.reduceat(per_record, self.firsts, dtype=np.int64)
        return sums

    def any(self, per_record: ArrayLike) -> Mask:
        """Tell, for each read, whether the value is true for any of its records."""
        return self.sum(per_record) > 0
