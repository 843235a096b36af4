"""A STAR index as it lies in shared memory: three sizes, the genome, the suffix array and the table of prefixes.

The genome is the padded contigs, and then a sequence for each junction: both its flanks and a spacer. An entry of the
suffix array is a position in the genome, or with the strand bit a position in its reverse complement. The table gives
where each prefix begins in that array, first for those of one base. Both arrays are packed from the lowest bit up.
"""

from dataclasses import dataclass

import numpy as np

from mpirna.formats.arrays import Bytes

SPACER = 5
"""STAR's code for a byte of the genome that is no base."""
MARGIN = 200
"""The number of spacers on each side of the genome."""
_HEADER_BYTES = 24
"""The segment starts with three 64-bit sizes: those of the segment, the genome and the suffix array."""
GENOME_AT = _HEADER_BYTES + MARGIN


def packed_bytes(entries: int, bits: int) -> int:
    """Return the size of a packed array, with room to read its last entry as a whole 64-bit word."""
    return (entries - 1) * bits // 8 + 8


def prefixes_up_to(length: int) -> int:
    """Return the number of sequences of 1 to `length` bases, which is 4 + 16 + ... + 4 ** length."""
    return ((4 << (2 * length)) - 4) // 3


@dataclass(frozen=True)
class Shape:
    """The dimensions of an index, from which follow the size of each array and its offset in shared memory."""

    bases: int
    """The total length of the contigs, with their padding."""
    overhang: int
    junctions: int
    suffixes: int
    strand_bit: int
    prefix_length: int

    @property
    def junction_length(self) -> int:
        return 2 * self.overhang + 1

    @property
    def junction_bytes(self) -> int:
        return self.junctions * self.junction_length

    @property
    def genome_bytes(self) -> int:
        return self.bases + self.junction_bytes

    @property
    def suffix_bits(self) -> int:
        return self.strand_bit + 1

    @property
    def suffix_bytes(self) -> int:
        return packed_bytes(self.suffixes, self.suffix_bits)

    @property
    def table_bits(self) -> int:
        """The width of an entry of the table, with its two flags.

        One flag says that suffixes with an N follow those of the prefix, and the other that the prefix is absent.
        """
        return self.strand_bit + 3

    @property
    def prefixes(self) -> int:
        return prefixes_up_to(self.prefix_length)

    @property
    def table_bytes(self) -> int:
        return packed_bytes(self.prefixes, self.table_bits)

    @property
    def table_header_bytes(self) -> int:
        """The size of the header before the table in the file SAindex. Shared memory has no such header."""
        return 8 * (self.prefix_length + 2)

    @property
    def suffixes_at(self) -> int:
        return GENOME_AT + self.genome_bytes + MARGIN

    @property
    def table_at(self) -> int:
        return self.suffixes_at + self.suffix_bytes

    @property
    def end(self) -> int:
        return self.table_at + self.table_bytes

    def files(self) -> list[tuple[str, int, int, int]]:
        """Return each file's name, where its array starts in the file and in memory, and the array's size."""
        return [
            ("Genome", 0, GENOME_AT, self.genome_bytes),
            ("SA", 0, self.suffixes_at, self.suffix_bytes),
            ("SAindex", self.table_header_bytes, self.table_at, self.table_bytes),
        ]

    def frame(self, memory: Bytes) -> None:
        """Write what lies around the arrays: the three sizes, and the spacers on both sides of the genome."""
        header = memory[:_HEADER_BYTES].view(np.int64)
        header[:] = len(memory), self.genome_bytes, self.suffix_bytes
        memory[_HEADER_BYTES:GENOME_AT] = SPACER
        memory[self.suffixes_at - MARGIN : self.suffixes_at] = SPACER
