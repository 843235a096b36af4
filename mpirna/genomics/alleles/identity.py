"""Which samples are one individual, and how much of another each holds, from fragments at the same SNPs.

Counts are rows of (REF, ALT). A heterozygous site may show its alleles in any shares, so imbalance proves little.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpirna.formats.arrays import Floats, Ints, Mask

MIN_SITES = 20
CLEAR_LOD = 3
SAME = "same"
DIFFERENT = "different"
UNDECIDED = "undecided"

_MAX_DEPTH = 100
"""A deeper site is scaled down to this many fragments, since their errors are not independent."""
_ERROR = 0.002
_MIN_LIKELIHOOD = 1e-6
"""No likelihood is lower than this, because any site may be an artefact."""
_MIN_ALT_FRAGMENTS = 2
_HET_SHARES = np.array([_ERROR, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1 - _ERROR])
_HET_WEIGHTS = np.array([0.04, 0.03, 0.05, 0.08, 0.15, 0.3, 0.15, 0.08, 0.05, 0.03, 0.04])
"""How often a heterozygous site shows each of those shares of ALT."""

_AGREEING = np.diag([0, 2 / 3, 1 / 3])
_DIFFERING = np.array([[0, 0.3, 0.05], [0.3, 0, 0.15], [0.05, 0.15, 0]])
"""How likely each pair of genotypes is if they agree, and if they differ, at a site where one of them has ALT."""
_DIFFERING_IF_SAME = 0.02
_DIFFERING_IF_SIBLINGS = 0.4
_ODDS_OF_DIFFERING = 3
"""A site is reported as differing if that is more than this many times as likely as agreeing."""

_CONTAMINATIONS = np.concatenate([np.arange(0, 20, 1), np.arange(20, 100, 5), np.arange(100, 401, 10)]) / 1000
"""The shares of foreign fragments that are tried."""
_MIN_DEPTH_FOR_CONTAMINATION = 10
_MAX_SITES_FOR_CONTAMINATION = 3000
_MAX_MINOR_SHARE = 0.3
"""A site looks homozygous if its rarer allele has less than this share of the fragments."""
_MIN_CONTAMINATION_TO_REFINE = 0.01
_FITTING_ROUNDS = 30


class Evidence(NamedTuple):
    """What speaks for or against one individual. Each field is a matrix with an entry for every pair of samples."""

    sites: Floats
    """The number of sites that both samples cover, and at which one has ALT."""
    differing: Floats
    """The number of those at which the genotypes differ."""
    lod: Floats
    """The base-10 logarithm of how much likelier one individual is than two siblings."""


class Profile(NamedTuple):
    """What is known of one sample's genotype at each site. For several samples, each array has one more, first axis."""

    likelihoods: NDArray[np.float32]
    """A column for each number of ALT alleles."""
    is_covered: Mask
    has_alt: Mask

    @classmethod
    def of_reads(cls, counts: Ints, frequencies: Floats, contamination: float = 0) -> "Profile":
        """Make a sample's profile. The contamination comes from a population with these ALT frequencies."""
        likelihoods = _Likelihoods(counts).by_genotype(_genotype_shares(frequencies), contamination).astype(np.float32)
        is_covered = counts.sum(axis=1) > 0
        has_alt = (counts[:, 1] >= _MIN_ALT_FRAGMENTS) & (likelihoods.argmax(axis=1) > 0)
        return cls(likelihoods, is_covered, has_alt)


def examine(samples: Sequence[Ints]) -> tuple[Evidence, list[float | None]]:
    """Return the evidence on every pair of samples, and each sample's contamination.

    The contamination is None if the sample has too few deep homozygous sites.
    """
    frequencies = _allele_frequencies(samples, len(samples[0]))
    contaminations = [_rough_contamination(counts, frequencies) for counts in samples]
    profiles = [
        Profile.of_reads(counts, frequencies, contamination or 0)
        for counts, contamination in zip(samples, contaminations, strict=True)
    ]
    evidence = compare(profiles)
    for number, rough in enumerate(contaminations):
        if rough and rough >= _MIN_CONTAMINATION_TO_REFINE:
            # Samples of the same individual are no possible sources: they would make the share seem larger.
            others = np.flatnonzero(evidence.lod[number] < 0).tolist()
            deep = _deep_sites(samples[number])
            their_frequencies = _allele_frequencies([samples[other][deep] for other in others], len(deep))
            sources = [profiles[other].likelihoods[deep] for other in others]
            contaminations[number] = _refined_contamination(samples[number][deep], their_frequencies, sources, rough)
    return evidence, contaminations


def compare(profiles: Sequence[Profile]) -> Evidence:
    """Return the evidence on every pair of these profiles."""
    everyone = Profile(*map(np.array, zip(*profiles, strict=True)))
    totals = np.zeros((len(Evidence._fields), len(profiles), len(profiles)))
    for number, profile in enumerate(profiles):
        sites = np.flatnonzero(profile.has_alt)
        ours = profile.likelihoods[sites]
        theirs = everyone.likelihoods[:, sites]
        # The axes are the other sample (n), the site (s) and the other sample's genotype (g).
        agreeing = np.einsum("nsg,sg->ns", theirs, ours @ _AGREEING)
        differing = np.einsum("nsg,sg->ns", theirs, ours @ _DIFFERING)
        if_same = (1 - _DIFFERING_IF_SAME) * agreeing + _DIFFERING_IF_SAME * differing
        if_siblings = (1 - _DIFFERING_IF_SIBLINGS) * agreeing + _DIFFERING_IF_SIBLINGS * differing
        # A site at which both have ALT counts half, because it comes up again in the other's turn.
        weights = everyone.is_covered[:, sites] / (1 + everyone.has_alt[:, sites])
        site_counts = weights.sum(axis=1)
        differing_counts = (weights * (differing > _ODDS_OF_DIFFERING * agreeing)).sum(axis=1)
        lods = (weights * np.log10(if_same / if_siblings)).sum(axis=1)
        totals[:, number] = [site_counts, differing_counts, lods]
    return Evidence(*(totals + totals.transpose(0, 2, 1)))


def against_genotypes(counts: Ints, alts: Ints, contamination: float) -> str:
    """Return the verdict on a sample and an individual with these numbers of ALT alleles. Negative means unknown."""
    likelihoods = np.where(alts[:, None] == np.arange(3), 1, _ERROR).astype(np.float32)
    individual = Profile(likelihoods, is_covered=alts >= 0, has_alt=alts > 0)
    sample = Profile.of_reads(counts, np.full(len(alts), 0.5), contamination)
    evidence = compare([sample, individual])
    return verdict_of(evidence.sites[0, 1], evidence.lod[0, 1])


def verdict_of(sites: float, lod: float) -> str:
    """Return SAME, DIFFERENT or UNDECIDED for the evidence on one pair of samples."""
    if sites < MIN_SITES or abs(lod) < CLEAR_LOD:
        return UNDECIDED
    return SAME if lod > 0 else DIFFERENT


def misfits(individuals: Sequence[str], verdicts: Sequence[Sequence[str]]) -> dict[int, tuple[list[int], list[int]]]:
    """Return the samples that their individual's other samples do not confirm, or that match another individual.

    Each comes with two lists: the samples that should be the same and are not, and those that should not be and are.
    """
    labels = np.array(individuals)
    table = np.array(verdicts).reshape(len(individuals), len(individuals))
    are_both_labelled = np.outer(labels != "", labels != "") & ~np.eye(len(labels), dtype=bool)
    have_same_label = are_both_labelled & (labels[:, None] == labels)

    match_counts = (have_same_label & (table == SAME)).sum(axis=1)
    wrongly_different = have_same_label & (table == DIFFERENT)
    is_confirmed = (match_counts > 0) & (match_counts >= wrongly_different.sum(axis=1))

    # A confirmed sample is not blamed for matching an unconfirmed one, nor for differing from any.
    is_excused = np.outer(is_confirmed, ~is_confirmed)
    wrongly_same = are_both_labelled & ~have_same_label & (table == SAME) & ~is_excused
    wrongly_different &= ~is_confirmed[:, None]

    suspects = np.flatnonzero((wrongly_different | wrongly_same).any(axis=1)).tolist()
    return {
        sample: (np.flatnonzero(wrongly_different[sample]).tolist(), np.flatnonzero(wrongly_same[sample]).tolist())
        for sample in suspects
    }


def _allele_frequencies(samples: Sequence[Ints], site_count: int) -> Floats:
    """Return each site's frequency of ALT among the samples, as if one more sample were heterozygous everywhere."""
    alt_shares = np.full(site_count, 0.5)
    covering_samples = np.ones(site_count)
    for counts in samples:
        depths = counts.sum(axis=1)
        alt_shares = alt_shares + counts[:, 1] / np.maximum(depths, 1)
        covering_samples = covering_samples + (depths > 0)
    return np.asarray(alt_shares / covering_samples)


def _genotype_shares(frequencies: Floats) -> Floats:
    """Return the Hardy-Weinberg shares of the genotypes, with a column for each number of ALT alleles."""
    return np.column_stack([(1 - frequencies) ** 2, 2 * frequencies * (1 - frequencies), frequencies**2])


def _deep_sites(counts: Ints) -> Ints:
    """Return the indices of the sites that are deep enough to show contamination, thinned evenly if they are many."""
    deep = np.flatnonzero(counts.sum(axis=1) >= _MIN_DEPTH_FOR_CONTAMINATION)
    step = len(deep) // _MAX_SITES_FOR_CONTAMINATION + 1
    return deep[::step]


def _rough_contamination(counts: Ints, frequencies: Floats) -> float | None:
    """Return the likeliest share of fragments from another individual of this population."""
    deep = _deep_sites(counts)
    counts = counts[deep]
    frequencies = frequencies[deep]
    looks_homozygous = counts.min(axis=1) < _MAX_MINOR_SHARE * counts.sum(axis=1)
    if looks_homozygous.sum() < MIN_SITES:
        return None
    likelihoods = _Likelihoods(counts)
    priors = _genotype_shares(frequencies)

    def log_likelihood(contamination: float) -> float:
        by_site = (likelihoods.by_genotype(priors, contamination) * priors).sum(axis=1)
        return float(np.log(by_site).sum())

    return float(max(_CONTAMINATIONS, key=log_likelihood))


def _refined_contamination(
    counts: Ints, frequencies: Floats, others: Sequence[NDArray[np.float32]], rough: float
) -> float:
    """Return the likeliest share of fragments from the likeliest source, with the allelic imbalance fitted too.

    The source is either the population or one of the other samples, whose genotype likelihoods are `others`.
    """
    likelihoods = _Likelihoods(counts)
    priors = _genotype_shares(frequencies)
    heterozygous = priors[:, 1:2] * likelihoods.by_alt_share(_HET_SHARES)

    def log_likelihood(source: Floats, contamination: float, rounds: int) -> float:
        homozygous = (likelihoods.by_genotype(source, contamination) * priors)[:, ::2].sum(axis=1)
        # Expectation-maximisation fits the weights of the heterozygous shares, which are kept symmetric.
        weights = _HET_WEIGHTS
        for _ in range(rounds):
            weights = weights * ((1 / (homozygous + heterozygous @ weights)) @ heterozygous)
            weights = (weights + weights[::-1]) / (2 * weights.sum())
        return float(np.log(homozygous + heterozygous @ weights).sum())

    def score_of_source(source: Floats) -> float:
        return max(log_likelihood(source, rough * factor, rounds=0) for factor in (0.5, 0.7, 1))

    posteriors = (other * priors / (other * priors).sum(axis=1, keepdims=True) for other in others)
    sources = [priors, *posteriors]
    likeliest = max(sources, key=score_of_source)
    return float(max(_CONTAMINATIONS, key=lambda share: log_likelihood(likeliest, share, _FITTING_ROUNDS)))


class _Likelihoods:
    """One sample's likelihoods. They are relative to that of each site's observed share of ALT, so none underflows."""

    def __init__(self, counts: Ints) -> None:
        depths = counts.sum(axis=1, keepdims=True)
        self._counts = counts * (_MAX_DEPTH / np.maximum(depths, _MAX_DEPTH))
        self._max_log_likelihoods = (self._counts * np.log(np.maximum(counts, 1) / np.maximum(depths, 1))).sum(
            axis=1, keepdims=True
        )
        self._heterozygous = self.by_alt_share(_HET_SHARES) @ _HET_WEIGHTS

    def by_alt_share(self, shares: Floats) -> Floats:
        """Return a row for each site, with a column for each of these shares of ALT."""
        likelihoods: Floats = np.exp(self._counts @ np.log([1 - shares, shares]) - self._max_log_likelihoods)
        return np.maximum(likelihoods, _MIN_LIKELIHOOD)

    def by_genotype(self, source: Floats, contamination: float) -> Floats:
        """Return a row for each site, with a column for each genotype.

        `source` has the probabilities of the contaminating individual's genotypes.
        """
        # The share of the allele that a homozygote lacks depends on whether the source has 0, 1 or 2 copies of it.
        foreign_shares = _ERROR + contamination * np.array([0, 0.5, 1])
        hom_ref = (self.by_alt_share(foreign_shares) * source).sum(axis=1)
        hom_alt = (self.by_alt_share(1 - foreign_shares[::-1]) * source).sum(axis=1)
        return np.column_stack([hom_ref, self._heterozygous, hom_alt])
