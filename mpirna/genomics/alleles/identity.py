"""Which samples are one individual, and how much of another each holds, from fragments at the same SNPs.

Counts are rows of (REF, ALT). A heterozygous site may show its alleles in any shares, so imbalance proves little.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpirna.formats.arrays import Floats, Ints, Mask

FEWEST_SITES, CLEAR_LOD = 20, 3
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
_DEEP_ENOUGH, _MOST_FOR_CONTAMINATION = 10, 3000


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
        likelihoods = _likelihoods(counts, frequencies, contamination).astype(np.float32)
        return cls(likelihoods, counts.sum(axis=1) > 0, (counts[:, 1] >= 2) & (likelihoods.argmax(axis=1) > 0))


def examine(samples: Sequence[Ints]) -> tuple[Evidence, list[float | None]]:
    """With each sample's contamination."""
    frequencies = _allele_frequencies(samples, len(samples[0]))
    shares = [contamination_of(own, frequencies) for own in samples]
    evidence = compare([Profile.of_reads(own, frequencies, c or 0) for own, c in zip(samples, shares, strict=True)])
    for number in (number for number, share in enumerate(shares) if share):
        # Among the possible sources, its own individual would make the share seem larger.
        others = [own for own, lod in zip(samples, evidence.lod[number], strict=True) if lod < 0]
        shares[number] = contamination_of(samples[number], _allele_frequencies(others, len(frequencies)))
    return evidence, shares


def contamination_of(counts: Ints, frequencies: Floats) -> float | None:
    """The likeliest share of fragments from another individual of this population. None for too few deep sites."""
    deep = np.flatnonzero(counts.sum(axis=1) >= _DEEP_ENOUGH)
    deep = deep[:: len(deep) // _MOST_FOR_CONTAMINATION + 1]
    counts, frequencies = counts[deep], frequencies[deep]
    if (counts.min(axis=1) < 0.3 * counts.sum(axis=1)).sum() < FEWEST_SITES:
        return None
    priors = _genotype_shares(frequencies)
    fits = [np.log((_likelihoods(counts, frequencies, own) * priors).sum(axis=1)).sum() for own in _CONTAMINATIONS]
    return float(_CONTAMINATIONS[np.argmax(fits)])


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
    return UNDECIDED if sites < FEWEST_SITES or abs(lod) < CLEAR_LOD else SAME if lod > 0 else DIFFERENT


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


def _likelihoods(counts: Ints, frequencies: Floats, contamination: float) -> Floats:
    """Relative to each site's own share of ALT, so that none underflows."""
    capped = counts * (_DEEPEST / np.maximum(counts.sum(axis=1, keepdims=True), _DEEPEST))
    best = (capped * np.log(np.maximum(counts, 1) / np.maximum(counts.sum(axis=1, keepdims=True), 1))).sum(axis=1)

    def at(shares: Floats) -> Floats:
        chances: Floats = np.exp(capped @ np.log([1 - shares, shares]) - best[:, None])
        return np.maximum(chances, 1e-6)  # Any site may be an artefact.

    foreign, others = _ERROR + contamination * np.array([0, 0.5, 1]), _genotype_shares(frequencies)
    hom_ref, hom_alt = (at(foreign) * others).sum(axis=1), (at(1 - foreign[::-1]) * others).sum(axis=1)
    return np.column_stack([hom_ref, at(_HET_SHARES) @ _HET_WEIGHTS, hom_alt])
