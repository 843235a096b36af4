"""Whether one copy is expressed more than the other: beta-binomial tests of sites and of genes."""

import numpy as np
from scipy import stats

from mpirna.formats.arrays import Floats, Ints

MIN_FRAGMENTS = 10
"""A test with fewer fragments gets no false discovery rate, so that tests without power cost the others none."""
USUAL_DISPERSION = 0.01
MIN_FOR_DISPERSION = 20
"""With fewer deep sites than this, the usual dispersion is assumed."""
_DISPERSIONS = (0.001, 0.002, 0.004, 0.007, 0.01, 0.015, 0.025, 0.04, 0.07, 0.1)
_TYPICAL_SHARES = np.array([0.5, 0.7, 0.8, 0.9, 0.98])
"""While the dispersion is fitted, the sites are taken as a mixture with these shares of the stronger copy."""
_SHARES = np.arange(50, 100) / 100
"""The shares of the stronger copy that are tried for a gene. The first is balance."""
_FITTING_ROUNDS = 100
_ROUNDING = 1e-9


def dispersion_of(first: Ints, second: Ints) -> float:
    """Return the correlation among a balanced site's fragments.

    It is fitted together with how many sites are out of balance. The arguments count the fragments of either allele.
    """
    is_deep = first + second >= MIN_FRAGMENTS
    if is_deep.sum() < MIN_FOR_DISPERSION:
        return USUAL_DISPERSION
    pairs, site_counts = np.unique(np.sort([first[is_deep], second[is_deep]], axis=0), axis=1, return_counts=True)

    def log_likelihood(dispersion: float) -> float:
        logs = _log_likelihoods(pairs[0], pairs[1], _TYPICAL_SHARES, dispersion)
        likelihoods = np.exp(logs - logs.max(axis=1, keepdims=True))
        # Expectation-maximisation fits the weights of the mixture.
        weights = np.ones(len(_TYPICAL_SHARES))
        for _ in range(_FITTING_ROUNDS):
            weights *= ((site_counts / (likelihoods @ weights)) @ likelihoods) / site_counts.sum()
        return float(site_counts @ (np.log(likelihoods @ weights) + logs.max(axis=1)))

    return max(_DISPERSIONS, key=log_likelihood)


def site_p_values(ref: Ints, alt: Ints, dispersion: float) -> Floats:
    """Return each site's two-sided p-value against equal shares of the alleles."""
    shape = (1 / dispersion - 1) / 2
    depths = ref + alt
    p_values = np.ones(len(ref))
    # The sites of one depth share a distribution, which is computed once for them all.
    order = np.argsort(depths)
    for sites in np.split(order, np.flatnonzero(np.diff(depths[order])) + 1):
        if not len(sites):
            continue
        minor_counts = np.minimum(ref[sites], alt[sites])
        counts = np.arange(minor_counts.max() + 1)
        probabilities = stats.betabinom.pmf(counts, depths[sites[0]], shape, shape)
        p_values[sites] = np.minimum(2 * np.cumsum(probabilities)[minor_counts], 1)
    return p_values


def gene_tests(genes: Ints, first: Ints, second: Ints, dispersion: float) -> tuple[Floats, Floats]:
    """Return the stronger copy's share and the p-value of a likelihood ratio test, for each gene from number zero.

    Each entry of the arguments is a block of sites in one phase: its gene, and its two haplotypes' fragments.
    Either haplotype may be the stronger one.
    """
    gene_count = genes.max(initial=-1) + 1
    logs = np.zeros((gene_count, len(_SHARES)))
    np.add.at(logs, genes, _log_likelihoods(first, second, _SHARES, dispersion))
    # One fragment fits all shares equally well. Rounding must not choose among them, so the most balanced one wins.
    fits_best = logs >= logs.max(axis=1, keepdims=True) - _ROUNDING
    best_shares = _SHARES[fits_best.argmax(axis=1)]
    chi_squares = 2 * (logs.max(axis=1) - logs[:, 0])
    return best_shares, stats.chi2.sf(chi_squares, 1)


def false_discovery_rates(p_values: Floats, fragments: Ints) -> Floats:
    """Return Benjamini and Hochberg's false discovery rates, with NaN where the fragments are too few."""
    rates = np.full(len(p_values), np.nan)
    tested = np.flatnonzero(fragments >= MIN_FRAGMENTS)
    rates[tested] = stats.false_discovery_control(p_values[tested])
    return rates


def _log_likelihoods(first: Ints, second: Ints, shares: Floats, dispersion: float) -> Floats:
    """Return a row for each pair of counts and a column for each share."""
    alpha = shares * (1 / dispersion - 1)
    beta = (1 - shares) * (1 / dispersion - 1)
    depths = (first + second)[:, None]
    if_first_stronger = stats.betabinom.logpmf(first[:, None], depths, alpha, beta)
    if_second_stronger = stats.betabinom.logpmf(second[:, None], depths, alpha, beta)
    logs: Floats = np.logaddexp(if_first_stronger, if_second_stronger) - np.log(2)
    return logs
