"""Matching reads' barcodes to a kit's list, with the results of STARsolo's 1MM_multi_Nbase_pseudocounts."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mpirna.formats.arrays import Bytes, Ints
from mpirna.genomics.molecules import spread

UNLISTED, AMBIGUOUS = 0, -1
_SIEVE_BITS_PER_CODE = 8
_HIGHEST_QUALITY, _MIN_POSTERIOR = 33, np.float32(0.975)
_ERROR_RATES = np.array([10.0 ** (-min(letter - 33, _HIGHEST_QUALITY) / 10) for letter in range(256)])

ExactReads = NDArray[np.uint32]
"""For each listed barcode, the library's reads that have it without an error."""


@dataclass(frozen=True)
class BarcodeList:
    codes: Ints
    """In order."""
    sieve: Bytes
    """A bit for each hash of a code. Most codes that are not listed find theirs unset, and need no search."""

    @classmethod
    def of(cls, codes: Ints) -> Self:
        sieve = np.zeros(_SIEVE_BITS_PER_CODE * len(codes), np.bool_)
        sieve[spread(codes, len(sieve))] = True
        return cls(codes, np.packbits(sieve, bitorder="little"))

    def indices_of(self, codes: Ints) -> Ints:
        """-1 for one that is not listed."""
        # Searching in order is several times as fast.
        distinct, back = np.unique(codes, return_inverse=True)
        places = np.minimum(np.searchsorted(self.codes, distinct), len(self.codes) - 1)
        return np.where(self.codes[places] == distinct, places, -1)[back]

    def corrected(self, codes: Ints, qualities: Bytes, exact: ExactReads) -> Ints:
        """Each read's listed barcode, or UNLISTED or AMBIGUOUS. It may differ in one base."""
        bases, wrong = qualities.shape[1], np.flatnonzero((self.indices_of(codes) < 0) & (codes > 0))
        # From the last base on and in this order, since the sums below are rounded as STARsolo's are.
        shifts, flips = np.repeat(3 * np.arange(bases), 4), np.tile(np.arange(4), bases)
        digits = codes[wrong, None] >> shifts & 7
        near = codes[wrong, None] + (((digits - 1 & 3) ^ flips) + 1 - digits << shifts)
        hashes = spread(near, 8 * len(self.sieve))
        read, change = np.nonzero(self.sieve[hashes >> 3] >> (hashes & 7) & 1)
        places = self.indices_of(near[read, change])
        read, change, places = (own[places >= 0] for own in (read, change, places))
        error_rates = _ERROR_RATES[qualities[wrong[read], bases - 1 - change // 4]]
        weights, totals = ((exact[places] + 1) * error_rates).astype(np.float32), np.zeros(len(wrong), np.float32)
        np.add.at(totals, read, weights)
        is_clear, cells = weights >= _MIN_POSTERIOR * totals[read], codes.copy()
        cells[wrong] = np.where(totals > 0, AMBIGUOUS, UNLISTED)
        cells[wrong[read[is_clear]]] = self.codes[places[is_clear]]
        return cells
