"""Where a droplet library's reads have their cell's barcode and their UMI, and where bulk reads have a UMI."""

import re
from argparse import ArgumentTypeError
from dataclasses import dataclass
from typing import NamedTuple, Self

from mpirna.formats.barcodes import MAX_BASES

LONGEST_DROPLET_UMI = 16
"""STARsolo's limit."""


class Chemistry(NamedTuple):
    layout: str
    strandedness: str = "forward"
    """Of the cDNA read."""


CHEMISTRIES = {
    "10x-3p-v2": Chemistry("C16U10"),
    "10x-3p-v3": Chemistry("C16U12"),
    "10x-3p-v4": Chemistry("C16U12"),
    "10x-5p": Chemistry("C16U10", "reverse"),
    "dropseq": Chemistry("C12U8"),
}


@dataclass(frozen=True)
class Layout:
    """Places in the first read."""

    barcode: range
    umi: range

    @classmethod
    def of(cls, text: str) -> Self:
        places, at = {}, 0
        for letter, count in re.findall(r"(\D)(\d+)", text):
            places[letter], at = range(at, at + int(count)), at + int(count)
        return cls(places["C"], places["U"])

    @property
    def bases(self) -> int:
        return max(self.barcode.stop, self.umi.stop)


def barcode_layout(text: str) -> str:
    text = text.strip().upper()
    if not (re.fullmatch(r"([CUX]\d{1,3})+", text) and text.count("C") == text.count("U") == 1):
        raise ArgumentTypeError(f"{text!r} is not like C16U12: one C (barcode), one U (UMI) and any X, with lengths")
    layout = Layout.of(text)
    if not (0 < len(layout.barcode) <= MAX_BASES and 0 < len(layout.umi) <= LONGEST_DROPLET_UMI):
        raise ArgumentTypeError(f"a barcode can have 1 to {MAX_BASES} bases, and a UMI 1 to {LONGEST_DROPLET_UMI}")
    return text


def pattern(text: str) -> str:
    if not re.fullmatch(r"[XS]*N[NXS]*", text := text.strip().upper()):
        raise ArgumentTypeError(f"{text!r} is not like NNNNNNXX: N is a base of the UMI, X is kept and S dropped")
    return text


def tag_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]", text):
        raise ArgumentTypeError(f"{text!r} is not a BAM tag, such as RX")
    return text
