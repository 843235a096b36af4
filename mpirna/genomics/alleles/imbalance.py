"""Whether one copy is expressed more than the other: beta-binomial tests of sites and of genes."""

import numpy as np
from scipy import special  # scipy.stats would take over a second to import.

from mpirna.formats.arrays import Floats, Ints

MIN_FRAGMENTS = 10
"""With fewer there is no false discovery rate, so that tests without power cost the others none."""
USUAL_DISPERSION, MIN_FOR_DISPERSION = 0.01, 20
_DISPERSIONS = (0.001, 0.002, 0.004, 0.007, 0.01, 0.015, 0.025, 0.04, 0.07, 0.1)
_TYPICAL_SHARES = np.array([0.5, 0.7, 0.8, 0.9, 0.98])
_SHARES = np.arange(50, 100) / 100
_ROUNDS = 100


def dispersion_of(first: Ints, second: Ints) -> float:
    """The correlation among a balanced site's fragments, fitted together with how many sites are out of balance."""
    is_deep = first + second >= MIN_FRAGMENTS
    if is_deep.sum() < MIN_FOR_DISPERSION:
        return USUAL_DISPERSION
    pairs, times = np.unique(np.sort([first[is_deep], second[is_deep]], axis=0), axis=1, return_counts=True)

    def fit(dispersion: float) -> float:
        logs = _log_likelihoods(pairs[0], pairs[1], _TYPICAL_SHARES, dispersion)
        chances, weights = np.exp(logs - logs.max(axis=1, keepdims=True)), np.ones(len(_TYPICAL_SHARES))
        for _ in range(_ROUNDS):
            weights *= times / (chances @ weights) @ chances / times.sum()
        return float(times @ (np.log(chances @ weights) + logs.max(axis=1)))

    return max(_DISPERSIONS, key=fit)


def site_p_values(ref: Ints, alt: Ints, dispersion: float) -> Floats:
    """Two-sided, against equal shares."""
    shape, totals, values = (1 / dispersion - 1) / 2, ref + alt, np.ones(len(ref))
    order = np.argsort(totals)
    for alike in filter(len, np.split(order, np.flatnonzero(np.diff(totals[order])) + 1)):
        fewer = np.minimum(ref[alike], alt[alike])
        some, total = np.arange(fewer.max() + 1), totals[alike[0]]
        logs = special.betaln(some + shape, total - some + shape) - special.betaln(some + 1, total - some + 1)
        chances = np.exp(logs - special.betaln(shape, shape)) / (total + 1)
        values[alike] = np.minimum(2 * np.cumsum(chances)[fewer], 1)
    return values


def gene_tests(genes: Ints, first: Ints, second: Ints, dispersion: float) -> tuple[Floats, Floats]:
    """For each gene from zero, its stronger copy's share and a p-value, by a likelihood ratio.

    A row is a block of sites in one phase, with its two haplotypes' fragments. Either may be the stronger one.
    """
    logs = np.zeros((genes.max(initial=-1) + 1, len(_SHARES)))
    np.add.at(logs, genes, _log_likelihoods(first, second, _SHARES, dispersion))
    return _SHARES[logs.argmax(axis=1)], special.chdtrc(1, 2 * (logs.max(axis=1) - logs[:, 0]))


def false_discovery_rates(p_values: Floats, fragments: Ints) -> Floats:
    """Benjamini and Hochberg's. NaN where the fragments are too few."""
    rates, tested = np.full(len(p_values), np.nan), np.flatnonzero(fragments >= MIN_FRAGMENTS)
    falling = tested[np.argsort(-p_values[tested])]
    rates[falling] = np.minimum.accumulate(p_values[falling] * len(tested) / np.arange(len(tested), 0, -1))
    return rates


def _log_likelihoods(first: Ints, second: Ints, shares: Floats, dispersion: float) -> Floats:
    """A column for each share, up to a constant for each row."""
    more, less = shares * (1 / dispersion - 1), (1 - shares) * (1 / dispersion - 1)
    one, other = (special.betaln(a[:, None] + more, b[:, None] + less) for a, b in ((first, second), (second, first)))
    logs: Floats = np.logaddexp(one, other) - special.betaln(more, less)
    return logs
