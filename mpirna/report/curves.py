"""The curves of library QC, as the report and MultiQC name and scale them."""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from mpirna.formats.arrays import Floats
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
    about: str = ""
    """What it shows, and what is usual."""

    def xs(self, count: int) -> Floats:
        """Return the x of so many points."""
        return self.first + self.step * np.arange(count, dtype=float)


_ABOUT_QUALITY = "The mean Phred quality at each cycle. Over 30 is usual, with a slow fall towards the end."
_ABOUT_BASES = (
    "The share of each base at each cycle. Flat lines are usual, but for the first dozen cycles, where priming is "
    "not quite random."
)
CURVES = {
    "quality_1": Curve("Mean quality of read 1", "Cycle", ".0f", about=_ABOUT_QUALITY),
    "quality_2": Curve("Mean quality of read 2", "Cycle", ".0f", about=_ABOUT_QUALITY),
    "gc": Curve(
        "Reads by GC content",
        "% GC",
        ".1%",
        0,
        GC_STEP,
        "The reads by their share of G and C. One broad peak is usual, and a second suggests rRNA or foreign RNA.",
    ),
    "adaptors": Curve(
        "Reads with adaptor",
        "Cycle",
        ".1%",
        about="The reads that have reached an adaptor by each cycle. A rise to a few percent at the end is usual.",
    ),
    "inserts": Curve(
        "Pairs by insert size",
        "Bases, with introns",
        ".1%",
        INSERT_STEP / 2,
        INSERT_STEP,
        "The pairs by their span on the genome. One peak between 150 and 400 bases is usual.",
    ),
    "coverage": Curve(
        "Coverage along genes",
        "% of the length, from 5' to 3'",
        ".1f",
        0.5,
        about="The relative depth along long transcripts. A plateau is usual for intact RNA, and a peak at one end "
        "for degraded RNA and for kits that read only that end.",
    ),
}
LETTERS = "ACGTN"


def curve_of_bases(mate: int) -> Curve:
    return Curve(f"Bases of read {mate}", "Cycle", ".0%", about=_ABOUT_BASES)


def title_in_run(curve: Curve, curve_names: Container[str], is_droplets: bool) -> str:
    """Return the curve's title in a run that has these curves. Without a second mate, no read is called the first."""
    if "quality_2" in curve_names:
        return curve.title
    return curve.title.replace("read 1", "the cDNA read" if is_droplets else "the reads")
