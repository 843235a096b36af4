"""Base quality recalibration with the results of GATK's BaseRecalibrator and ApplyBQSR."""

from collections.abc import Sequence

import numpy as np

from mpirna.formats.arrays import Floats, Ints
from mpirna.formats.bam import ReadGroup
from mpirna.formats.genome import Genome
from mpirna.formats.records import Records
from mpirna.formats.sites.known_sites import KnownSites, store_bytes
from mpirna.genomics.preparation import _recalibration
from mpirna.genomics.preparation.quality_model import QUALITIES, empirical_qualities
from mpirna.genomics.preparation.recalibration_report import (
    FIRST_CYCLE,
    Report,
    column_count,
    format_report,
    longest_read_of,
    parse_report,
    totals_by_quality,
)
from mpirna.genomics.record_checks import check_records, group_numbers


def empty_counts(groups: Sequence[ReadGroup], longest_read: int) -> Ints:
    """Return counts of zero, laid out as recalibration_report.py describes. Those of any batches can be summed."""
    return np.zeros((len(_units_of(groups)), QUALITIES, column_count(longest_read), 2), np.int64)


def count_errors(pieces: Records, genome: Genome, known: KnownSites, groups: Sequence[ReadGroup], counts: Ints) -> None:
    """Add the matches and mismatches of split reads outside known sites to `counts`."""
    check_records(pieces, genome)
    units = _units_of(groups)
    longest_read = _longest_read(pieces)
    if counts.shape[:2] + counts.shape[3:] != (len(units), QUALITIES, 2):
        raise ValueError("the counts were made for other read groups")
    if longest_read > longest_read_of(counts.shape[2]):
        raise ValueError(f"the counts have no room for a read of {longest_read} bases")
    if len(known.bits) != store_bytes(genome):
        raise ValueError("the known sites were stored for another genome")
    _recalibration.count_errors(
        pieces.data,
        pieces.offsets[:-1],
        _unit_numbers(pieces, groups, units),
        genome.bases,
        genome.starts,
        known.bits,
        counts,
        longest_read,
    )


def report_text(counts: Ints, groups: Sequence[ReadGroup]) -> str:
    """Return GATK's recalibration report for these counts."""
    return format_report(counts, _units_of(groups))


class Recalibrator:
    """Rewrites base qualities as a recalibration report says."""

    def __init__(self, report: str, groups: Sequence[ReadGroup]) -> None:
        parsed = parse_report(report)
        self._groups = groups
        self._units = parsed.units
        self._terms = _quality_terms(parsed).astype(np.int8)

    def apply(self, records: Records) -> None:
        """Rewrite the qualities in place. Skip read groups that the report lacks, and records that span an intron."""
        check_records(records)
        longest_read = _longest_read(records)
        terms = self._terms
        unseen_columns = column_count(longest_read) - terms.shape[2]
        if unseen_columns > 0:
            terms = np.pad(terms, [(0, 0), (0, 0), (0, unseen_columns)])
        units = _unit_numbers(records, self._groups, self._units)
        _recalibration.rewrite_qualities(records.data, records.offsets[:-1], units, terms, longest_read)


def _quality_terms(report: Report) -> Ints:
    """Return the terms that add up to a recalibrated quality, by unit, reported quality and column.

    A context's column has the quality for that context, and a cycle's column has the correction to it.
    """
    by_quality = totals_by_quality(report.counts)
    of_unit = _refine(report.reported_qualities, by_quality.sum(axis=1))
    of_quality = _refine(of_unit[:, None], by_quality)[:, :, None]
    terms = _refine(of_quality, report.counts)
    terms[:, :, FIRST_CYCLE:] -= of_quality
    return terms


def _refine(priors: Floats | Ints, counts: Ints) -> Ints:
    """Return the empirical quality of each cell, or its prior where nothing was observed."""
    observations = counts.sum(axis=-1)
    cell_priors = np.broadcast_to(priors, observations.shape)
    seen = observations > 0
    refined = cell_priors.astype(np.int64, order="C")
    refined[seen] = empirical_qualities(observations[seen], counts[..., 1][seen], cell_priors[seen].astype(float))
    return refined


def _units_of(groups: Sequence[ReadGroup]) -> list[str]:
    """Return the distinct platform units of the read groups, sorted. Each unit is recalibrated separately."""
    return sorted({group.unit for group in groups})


def _unit_numbers(records: Records, groups: Sequence[ReadGroup], units: list[str]) -> Ints:
    """Return the index in `units` of each record's unit, or -1 if it is not among them."""
    numbers = np.array([units.index(group.unit) if group.unit in units else -1 for group in groups], np.int64)
    return numbers[group_numbers(records, groups)]


def _longest_read(records: Records) -> int:
    return int(records.heads()["length"].max(initial=0))
