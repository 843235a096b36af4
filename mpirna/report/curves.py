"""The curves of library QC, as the report and MultiQC name and scale them."""

from typing import NamedTuple

from mpirna.genomics.library.figures import GC_STEP, INSERT_STEP


class Curve(NamedTuple):
    """How one kind of curve is labelled and scaled. `style` is the format of its values."""

    title: str
    x_title: str
    style: str
    first: float = 1
    """The x of the first point."""
    step: float = 1
    """The distance in x from each point to the next."""


CURVES = {
    "quality_1": Curve("Mean quality of read 1", "Cycle", ".0f"),
    "quality_2": Curve("Mean quality of read 2", "Cycle", ".0f"),
    "gc": Curve("Reads by GC content", "% GC", ".1%", 0, GC_STEP),
    "adaptors": Curve("Reads with adaptor", "Cycle", ".1%"),
    "inserts": Curve("Pairs by insert size", "Bases, with introns", ".1%", INSERT_STEP / 2, INSERT_STEP),
    "coverage": Curve("Coverage along genes", "% of the length, from 5' to 3'", ".1f", 0.5),
}
LETTERS = "ACGTN"
