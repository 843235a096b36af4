"""The duplication metrics file, in Picard's format."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields
from decimal import ROUND_HALF_DOWN, Decimal

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.bam import ReadGroup
from mpirna.formats.records import DUPLICATE, MATE_UNMAPPED, PAIRED, SECONDARY, SUPPLEMENTARY, UNMAPPED, Records
from mpirna.genomics.preparation.duplicates import libraries_of, library_numbers
from mpirna.genomics.record_checks import group_numbers


@dataclass(frozen=True)
class _Metrics:
    """One library's row. The fields are Picard's columns, in their order."""

    library: str
    unpaired_reads_examined: int
    read_pairs_examined: int
    secondary_or_supplementary_rds: int
    unmapped_reads: int
    unpaired_read_duplicates: int
    read_pair_duplicates: int
    read_pair_optical_duplicates: int
    percent_duplication: str
    estimated_library_size: str


def tally(records: Records, groups: Sequence[ReadGroup]) -> Ints:
    """Return a row of counts for each library.

    The columns are lone reads, mates, other alignments, unmapped reads, duplicate lone reads and duplicate mates.
    """
    flags = records.heads()["flag"]
    unmapped = flags & UNMAPPED != 0
    primary = flags & (UNMAPPED | SECONDARY | SUPPLEMENTARY) == 0
    mate = primary & (flags & (PAIRED | MATE_UNMAPPED) == PAIRED)
    lone = primary & ~mate
    duplicate = flags & DUPLICATE != 0
    libraries = library_numbers(groups)[group_numbers(records, groups)]
    kinds = (lone, mate, ~primary & ~unmapped, unmapped, lone & duplicate, mate & duplicate)
    library_count = len(libraries_of(groups))
    return np.stack([np.bincount(libraries[kind], minlength=library_count) for kind in kinds], axis=1)


def duplicate_share(tallies: Ints) -> float:
    """Return the share of duplicates among the mapped primary records of all libraries."""
    lone, mates, _, _, lone_duplicates, mate_duplicates = tallies.sum(axis=0).tolist()
    return float((lone_duplicates + mate_duplicates) / max(lone + mates, 1))


def metrics_text(groups: Sequence[ReadGroup], tallies: Ints, optical: Ints, sample: str) -> str:
    """Return the text of the metrics file. `optical` has each library's optical duplicate pairs."""
    rows = map(_metrics_of, libraries_of(groups), tallies.tolist(), optical.tolist())
    # MultiQC takes the sample's name from INPUT, but only up to a space. Without INPUT it goes by the file's name.
    input_argument = "" if " " in sample else f" INPUT=[{sample}.bam]"
    lines = [
        "## htsjdk.samtools.metrics.StringHeader",
        f"# MarkDuplicates{input_argument} (computed by mpirna)",
        "",
        "## METRICS CLASS\tpicard.sam.DuplicationMetrics",
        "\t".join(field.name.upper() for field in fields(_Metrics)),
        *("\t".join(map(str, astuple(row))) for row in rows),
    ]
    return "\n".join(lines) + "\n\n"


def _metrics_of(library: str, counts: list[int], optical: int) -> _Metrics:
    lone, mates, others, unmapped, lone_duplicates, mate_duplicates = counts
    pairs = mates // 2
    pair_duplicates = mate_duplicates // 2
    share = (lone_duplicates + 2 * pair_duplicates) / max(lone + 2 * pairs, 1)
    rounded = Decimal(share).quantize(Decimal("0.000001"), ROUND_HALF_DOWN).normalize()
    sampled = pairs - optical
    distinct = pairs - pair_duplicates
    size = str(_library_size(sampled, distinct)) if sampled > distinct > 0 else ""
    return _Metrics(
        library, lone, pairs, others, unmapped, lone_duplicates, pair_duplicates, optical, f"{rounded:f}", size
    )


def _library_size(sampled: int, distinct: int) -> int:
    """Return the number of molecules from which `sampled` draws would give `distinct` ones (Lander and Waterman)."""

    def too_small(multiple: float) -> bool:
        return 1 - math.exp(-sampled / (multiple * distinct)) < 1 / multiple

    # Picard's last digit depends on this bracket and this number of halvings.
    low = 1.0
    high = 100.0
    while too_small(high):
        high *= 10
    for _ in range(40):
        middle = (low + high) / 2
        if too_small(middle):
            low = middle
        else:
            high = middle
    return int(distinct * (low + high) / 2)
