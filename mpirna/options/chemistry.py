"""Where a droplet library's reads have their cell's barcode and their UMI, and where bulk reads have a UMI."""

import re
from argparse import ArgumentTypeError
from dataclasses import dataclass
from typing import NamedTuple, Self

from mpirna.formats.barcodes import MAX_BASES

LONGEST_DROPLET_UMI = 16
"""The most bases that STARsolo allows in a UMI."""


class Chemistry(NamedTuple):
    """A droplet kit: the layout of its barcode read, such as C16U12, and its strandedness."""

    layout: str
    strandedness: str = "forward"
    """The strandedness of the cDNA read."""


CHEMISTRIES = {
    "10x-3p-v2": Chemistry("C16U10"),
    "10x-3p-v3": Chemistry("C16U12"),
    "10x-3p-v4": Chemistry("C16U12"),
    "10x-5p": Chemistry("C16U10", "reverse"),
    "dropseq": Chemistry("C12U8"),
}


@dataclass(frozen=True)
class Layout:
    """The positions of the cell barcode and the UMI in R1."""

    barcode: range
    umi: range

    @classmethod
    def of(cls, text: str) -> Self:
        """Parse a layout such as C16U12, in which each letter is followed by its number of bases."""
        positions: dict[str, range] = {}
        start = 0
        for letter, count in re.findall(r"(\D)(\d+)", text):
            end = start + int(count)
            positions[letter] = range(start, end)
            start = end
        return cls(positions["C"], positions["U"])

    @property
    def bases(self) -> int:
        """The length that R1 needs in order to hold both the barcode and the UMI."""
        return max(self.barcode.stop, self.umi.stop)


def barcode_layout(text: str) -> str:
    """Check the value of --barcode-layout, and return it in upper case."""
    text = text.strip().upper()
    if not (re.fullmatch(r"([CUX]\d{1,3})+", text) and text.count("C") == text.count("U") == 1):
        raise ArgumentTypeError(f"{text!r} is not like C16U12: one C (barcode), one U (UMI) and any X, with lengths")
    layout = Layout.of(text)
    if not (0 < len(layout.barcode) <= MAX_BASES and 0 < len(layout.umi) <= LONGEST_DROPLET_UMI):
        raise ArgumentTypeError(f"a barcode can have 1 to {MAX_BASES} bases, and a UMI 1 to {LONGEST_DROPLET_UMI}")
    return text


def pattern(text: str) -> str:
    """Check the value of --umi-pattern or --umi-pattern2, and return it in upper case."""
    text = text.strip().upper()
    if not re.fullmatch(r"[XS]*N[NXS]*", text):
        raise ArgumentTypeError(f"{text!r} is not like NNNNNNXX: N is a base of the UMI, X is kept and S dropped")
    return text


def tag_name(text: str) -> str:
    """Check that the text is the name of a BAM tag, and return it."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]", text):
        raise ArgumentTypeError(f"{text!r} is not a BAM tag, such as RX")
    return text
