"""Which samples are one individual, and how much of another each holds, from fragments at the same SNPs.

Counts are rows of (REF, ALT). A heterozygous site may show its alleles in any shares, so imbalance proves little.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpirna.formats.arrays import Floats, Ints, Mask

MIN_SITES, CLEAR_LOD = 20, 3
SAME, DIFFERENT, UNDECIDED = "same", "different", "undecided"
_DEEPEST, _ERROR = 100, 0.002
"""More fragments count as so many, since their errors are not independent."""
_HET_SHARES = np.array([_ERROR, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1 - _ERROR])
_HET_WEIGHTS = np.array([0.04, 0.03, 0.05, 0.08, 0.15, 0.3, 0.15, 0.08, 0.05, 0.03, 0.04])
_AGREEING = np.diag([0, 2 / 3, 1 / 3])
_DIFFERING = np.array([[0, 0.3, 0.05], [0.3, 0, 0.15], [0.05, 0.15, 0]])
"""How likely two genotypes are, at a site where one of them has ALT."""
_DIFFERING_IF_SAME, _DIFFERING_IF_SIBLINGS = 0.02, 0.4
_CONTAMINATIONS = np.concatenate([np.arange(0, 20, 1), np.arange(20, 100, 5), np.arange(100, 401, 10)]) / 1000
_DEEP_ENOUGH, _MAX_FOR_CONTAMINATION, _WORTH_REFINING, _ROUNDS = 10, 3000, 0.01, 30


class Evidence(NamedTuple):
    sites: Floats
    """Those that both samples cover, and at which one has ALT."""
    differing: Floats
    lod: Floats
    """The base-10 logarithm of how much likelier one individual is than two siblings."""


class Profile(NamedTuple):
    """Of one sample, or with a first axis of several."""

    likelihoods: NDArray[np.float32]
    """A column for each number of ALT alleles."""
    is_covered: Mask
    has_alt: Mask

    @classmethod
    def of_reads(cls, counts: Ints, frequencies: Floats, contamination: float = 0) -> "Profile":
        likelihoods = _Sites(counts).of(_genotype_shares(frequencies), contamination).astype(np.float32)
        return cls(likelihoods, counts.sum(axis=1) > 0, (counts[:, 1] >= 2) & (likelihoods.argmax(axis=1) > 0))


def examine(samples: Sequence[Ints]) -> tuple[Evidence, list[float | None]]:
    """With each sample's contamination, which is None for too few deep homozygous sites."""
    frequencies = _allele_frequencies(samples, len(samples[0]))
    shares = [_rough_contamination(own, frequencies) for own in samples]
    profiles = [Profile.of_reads(own, frequencies, c or 0) for own, c in zip(samples, shares, strict=True)]
    evidence = compare(profiles)
    for number, share in enumerate(shares):
        if share and share >= _WORTH_REFINING:
            # Among the possible sources, its own individual would make the share seem larger.
            others, deep = np.flatnonzero(evidence.lod[number] < 0).tolist(), _deep_sites(samples[number])
            theirs = _allele_frequencies([samples[n][deep] for n in others], len(deep))
            sources = [profiles[n].likelihoods[deep] for n in others]
            shares[number] = _refined_contamination(samples[number][deep], theirs, sources, share)
    return evidence, shares


def compare(profiles: Sequence[Profile]) -> Evidence:
    """For every two of them."""
    everyone, totals = Profile(*map(np.array, zip(*profiles, strict=True))), np.zeros((3, len(profiles), len(profiles)))
    for number, own in enumerate(profiles):
        sites = np.flatnonzero(own.has_alt)
        ours, theirs = own.likelihoods[sites], everyone.likelihoods[:, sites]
        agreeing, differing = (np.einsum("nsg,sg->ns", theirs, ours @ prior) for prior in (_AGREEING, _DIFFERING))
        one, two = ((1 - d) * agreeing + d * differing for d in (_DIFFERING_IF_SAME, _DIFFERING_IF_SIBLINGS))
        # A site at which both have ALT comes up again in the other's turn.
        weights = everyone.is_covered[:, sites] / (1 + everyone.has_alt[:, sites])
        totals[:, number] = [
            (weights * each).sum(axis=1) for each in (1, differing > 3 * agreeing, np.log10(one / two))
        ]
    return Evidence(*(totals + totals.transpose(0, 2, 1)))


def against_genotypes(counts: Ints, alts: Ints, contamination: float) -> str:
    """The verdict on a sample and an individual with these numbers of ALT alleles."""
    given = Profile(np.where(alts[:, None] == np.arange(3), 1, _ERROR).astype(np.float32), alts >= 0, alts > 0)
    pair = compare([Profile.of_reads(counts, np.full(len(alts), 0.5), contamination), given])
    return verdict_of(pair.sites[0, 1], pair.lod[0, 1])


def verdict_of(sites: float, lod: float) -> str:
    return UNDECIDED if sites < MIN_SITES or abs(lod) < CLEAR_LOD else SAME if lod > 0 else DIFFERENT


def misfits(individuals: Sequence[str], verdicts: Sequence[Sequence[str]]) -> dict[int, tuple[list[int], list[int]]]:
    """The samples that their individual's others do not bear out, or that are another's too.

    Each comes with the samples that should be the same and are not, and those that should not and are.
    """
    labels, table = np.array(individuals), np.array(verdicts).reshape(len(individuals), len(individuals))
    both_named = np.outer(labels != "", labels != "") & ~np.eye(len(labels), dtype=bool)
    is_own = both_named & (labels[:, None] == labels)
    friends, strangers = (is_own & (table == SAME)).sum(axis=1), is_own & (table == DIFFERENT)
    is_borne_out = (friends > 0) & (friends >= strangers.sum(axis=1))
    doubles = both_named & ~is_own & (table == SAME) & ~np.outer(is_borne_out, ~is_borne_out)
    strangers &= ~is_borne_out[:, None]
    suspects = np.flatnonzero((strangers | doubles).any(axis=1)).tolist()
    return {n: (np.flatnonzero(strangers[n]).tolist(), np.flatnonzero(doubles[n]).tolist()) for n in suspects}


def _allele_frequencies(samples: Sequence[Ints], sites: int) -> Floats:
    """As if one more sample were heterozygous everywhere."""
    alts, covered = np.full(sites, 0.5), np.ones(sites)
    for counts in samples:
        depths = counts.sum(axis=1)
        alts, covered = alts + counts[:, 1] / np.maximum(depths, 1), covered + (depths > 0)
    return np.asarray(alts / covered)


def _genotype_shares(frequencies: Floats) -> Floats:
    return np.column_stack([(1 - frequencies) ** 2, 2 * frequencies * (1 - frequencies), frequencies**2])


def _deep_sites(counts: Ints) -> Ints:
    deep = np.flatnonzero(counts.sum(axis=1) >= _DEEP_ENOUGH)
    return deep[:: len(deep) // _MAX_FOR_CONTAMINATION + 1]


def _rough_contamination(counts: Ints, frequencies: Floats) -> float | None:
    """The likeliest share of fragments from another individual of this population."""
    counts, frequencies = counts[deep := _deep_sites(counts)], frequencies[deep]
    if (counts.min(axis=1) < 0.3 * counts.sum(axis=1)).sum() < MIN_SITES:
        return None
    sites, priors = _Sites(counts), _genotype_shares(frequencies)
    return float(max(_CONTAMINATIONS, key=lambda share: np.log((sites.of(priors, share) * priors).sum(axis=1)).sum()))


def _refined_contamination(
    counts: Ints, frequencies: Floats, others: Sequence[NDArray[np.float32]], rough: float
) -> float:
    """From the likeliest source, among `others`' likelihoods and the population, and with the imbalance fitted too."""
    sites, priors = _Sites(counts), _genotype_shares(frequencies)
    heterozygous = priors[:, 1:2] * sites.at(_HET_SHARES)

    def fit(source: Floats, share: float, rounds: int) -> float:
        homozygous, weights = (sites.of(source, share) * priors)[:, ::2].sum(axis=1), _HET_WEIGHTS
        for _ in range(rounds):
            weights = weights * (1 / (homozygous + heterozygous @ weights) @ heterozygous)
            weights = (weights + weights[::-1]) / (2 * weights.sum())
        return float(np.log(homozygous + heterozygous @ weights).sum())

    sources = [priors, *(own * priors / (own * priors).sum(axis=1, keepdims=True) for own in others)]
    likeliest = max(sources, key=lambda source: max(fit(source, rough * factor, 0) for factor in (0.5, 0.7, 1)))
    return float(max(_CONTAMINATIONS, key=lambda share: fit(likeliest, share, _ROUNDS)))


class _Sites:
    """One sample's likelihoods, relative to each site's own share of ALT, so that none underflows."""

    def __init__(self, counts: Ints) -> None:
        depths = counts.sum(axis=1, keepdims=True)
        self._counts = counts * (_DEEPEST / np.maximum(depths, _DEEPEST))
        self._best = (self._counts * np.log(np.maximum(counts, 1) / np.maximum(depths, 1))).sum(axis=1, keepdims=True)
        self._heterozygous = self.at(_HET_SHARES) @ _HET_WEIGHTS

    def at(self, shares: Floats) -> Floats:
        """A column for each of these shares of ALT."""
        chances: Floats = np.exp(self._counts @ np.log([1 - shares, shares]) - self._best)
        return np.maximum(chances, 1e-6)  # Any site may be an artefact.

    def of(self, source: Floats, contamination: float) -> Floats:
        """A column for each genotype. `source` has the chances of the contaminating individual's."""
        foreign = _ERROR + contamination * np.array([0, 0.5, 1])
        hom_ref, hom_alt = ((self.at(shares) * source).sum(axis=1) for shares in (foreign, 1 - foreign[::-1]))
        return np.column_stack([hom_ref, self._heterozygous, hom_alt])
