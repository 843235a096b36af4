"""A STAR index as it lies in shared memory: three sizes, the genome, the suffix array and the table of prefixes.

The genome is the padded contigs, and then a sequence for each junction: both its flanks and a spacer. An entry of the
suffix array is a place in the genome, or with the strand bit a place in its reverse complement. The table gives where
each prefix begins in that array, first for those of one base. Both arrays are packed from the lowest bit up.
"""

from dataclasses import dataclass

import numpy as np

from mpirna.formats.arrays import Bytes

SPACER, MARGIN = 5, 200
"""So many spacers lie on both sides of the genome."""
GENOME_AT = 24 + MARGIN


def packed_bytes(entries: int, bits: int) -> int:
    """The last entry can be read as a whole word."""
    return (entries - 1) * bits // 8 + 8


def prefixes_up_to(length: int) -> int:
    return ((4 << 2 * length) - 4) // 3


@dataclass(frozen=True)
class Shape:
    bases: int
    """Of the contigs, with their padding."""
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
        """With two flags: suffixes with an N follow the prefix's own, and the prefix is absent."""
        return self.strand_bit + 3

    @property
    def prefixes(self) -> int:
        return prefixes_up_to(self.prefix_length)

    @property
    def table_bytes(self) -> int:
        return packed_bytes(self.prefixes, self.table_bits)

    @property
    def table_header_bytes(self) -> int:
        """Only the file has them."""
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
        """Each file's name, where its array starts in it and in memory, and the array's size."""
        return [
            ("Genome", 0, GENOME_AT, self.genome_bytes),
            ("SA", 0, self.suffixes_at, self.suffix_bytes),
            ("SAindex", self.table_header_bytes, self.table_at, self.table_bytes),
        ]

    def frame(self, memory: Bytes) -> None:
        """Write what lies between the arrays."""
        memory[:24].view(np.int64)[:] = len(memory), self.genome_bytes, self.suffix_bytes
        memory[24:GENOME_AT] = memory[self.suffixes_at - MARGIN : self.suffixes_at] = SPACER
