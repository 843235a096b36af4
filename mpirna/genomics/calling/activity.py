"""The sites that HaplotypeCaller finds active, around which it assembles reads."""

import numpy as np
from numpy.typing import NDArray

from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome
from mpirna.formats.records import Records
from mpirna.genomics import intervals
from mpirna.genomics.alignments import Extents
from mpirna.genomics.calling import _activity

REACH = 50
"""How far HaplotypeCaller's smoothing spreads the activity of a site."""
MIN_LOG10_ODDS = 2.2
"""HaplotypeCaller's prior against a heterozygote is 2.74 in log10. The rest is a margin for its rounding."""


def _log10_odds_of_one_base() -> NDArray[np.float32]:
    """Return the odds of a heterozygote, by whether the base differs from the reference and by its quality."""
    error = 10 ** (np.arange(256).clip(min=1) / -10)
    if_right = 1 - error
    if_wrong = error / 3
    if_heterozygous = (if_right + if_wrong) / 2
    odds: NDArray[np.float32] = np.log10([if_heterozygous / if_right, if_heterozygous / if_wrong]).astype(np.float32)
    return odds


_WEIGHTS = _log10_odds_of_one_base()


class Activity:
    """HaplotypeCaller's pile-up of some recalibrated pieces. It has a column for each site that they cover."""

    def __init__(self, pieces: Records, extents: Extents, genome: Genome) -> None:
        # An insertion at the end of a piece has the site after it.
        covered = intervals.merged(extents.start, extents.end + 1)
        lengths = covered[:, 1] - covered[:, 0]
        self._first_sites = covered[:, 0]
        self._first_columns = np.cumsum(lengths) - lengths
        self._log10_odds = np.zeros(lengths.sum(), np.float32)
        self._depths = np.zeros(lengths.sum(), np.int32)
        columns = self._columns_of(extents.start)
        _activity.pile_up(
            pieces.data, pieces.offsets, extents.start, genome.bases, columns, _WEIGHTS, self._log10_odds, self._depths
        )

    def depth_at(self, covered_sites: Ints) -> NDArray[np.int32]:
        """Return the numbers of reads at these sites, without poor bases and adaptor."""
        return self._depths[self._columns_of(covered_sites)]

    def active_sites(self) -> Ints:
        """Return every site that HaplotypeCaller finds active, and a few that come close.

        Only the heterozygous genotype is tried: wherever homozygous ALT beats homozygous REF, so does that one.
        """
        columns = np.flatnonzero(self._log10_odds >= MIN_LOG10_ODDS)
        stretches = np.searchsorted(self._first_columns, columns, side="right") - 1
        sites: Ints = self._first_sites[stretches] + columns - self._first_columns[stretches]
        return sites

    def _columns_of(self, sites: Ints) -> Ints:
        stretches = np.searchsorted(self._first_sites, sites, side="right") - 1
        columns: Ints = self._first_columns[stretches] + sites - self._first_sites[stretches]
        return columns
