"""Whether two samples are one individual, from their fragments at the same SNPs.

1. An anchor is a site at which one sample clearly shows both alleles, or only ALT.
2. At each anchor, the other sample's fragments are weighed: how likely are they from the same individual, and how
   likely from a stranger or a sibling? That depends on how common the allele is.
3. Anchors that lie close together are inherited and expressed together, so each of them counts for less.
4. The logarithms are summed in both directions. For many samples, these sums are matrix products.
5. A tumour or a single cell can lack one copy of many genes. Two samples are called different only if they would be so
   even if either of them were such a sample.

Counts are arrays whose last axis is (REF, ALT). They must have been scaled down.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpirna.formats.arrays import Bytes, Floats, Ints, Mask

MIN_SITES = 20
CLEAR_LOD = 3
SAME = "same"
DIFFERENT = "different"
UNDECIDED = "undecided"
MAX_DEPTH = 100
"""A deeper site is scaled down to this many fragments, since their errors are not independent."""

# RNA shows a site in one of these three ways.
_ONLY_REF, _BOTH, _ONLY_ALT = range(3)
_SHOWN_BY_GENOTYPE = np.array([[1, 0, 0], [0.06, 0.88, 0.06], [0.002, 0.058, 0.94]]).T
"""How often RNA shows a site in each way, with a column for an individual taken to have 0, 1 or 2 ALT alleles.

Silencing of one copy is ordinary. So a site that looks homozygous may not be, but it rarely shows the other copy alone.
"""
_SHOWN_BY_DNA_GENOTYPE = np.array([[1, 0, 0], [0.14, 0.8, 0.06], [0.05, 0.02, 0.93]]).T
"""The same if the genotype is known from DNA. RNA can then also lack ALT because its reads come from a paralogue."""
_ERRORS = {0.002: 0.9, 0.02: 0.1}
"""The shares of stray fragments at a site that shows one allele, and how often each occurs."""
_FOREIGN_COPIES = {0: 0.4, 0.5: 0.4, 1: 0.2}
"""The share of a contaminating individual's copies that have the other allele, and how often each occurs."""
_BALANCES = {0.1: 0.03, 0.2: 0.06, 0.3: 0.09, 0.4: 0.16, 0.5: 0.32, 0.6: 0.16, 0.7: 0.09, 0.8: 0.06, 0.9: 0.03}
"""The shares of ALT at a site that shows both alleles, and how often each occurs."""
_ANCHOR_ODDS = 8
"""At an anchor, one way of showing is this many times as likely as any other. Five fragments with ALT are enough."""
_MIN_FRAGMENTS_OF_EACH = 2
_MIN_DEPTH = 3
"""A sample does not cover a site with fewer fragments. So few are often strays that belong elsewhere in the genome."""
_ODDS_OF_DIFFERING = 8
"""A site is reported as differing if the anchor's way of showing is less likely than another by more than this."""

_CAUTIOUS_FREQUENCIES = {1: 0.3, 2: 0.8}
"""The frequency that is assumed where none is known, by an individual's ALT alleles. Strangers then often agree."""
_SHARED_ANCESTRY = 0.15
"""The chance that a stranger has an allele because the two are of one population. It is about the Fst of humans."""
_SIBLING_SHARE = 0.05
"""The chance that another individual in a study is a sibling, who is the hardest relative to tell apart."""
_LOD_OF_LOST_COPIES = -2
"""One sample in a hundred is taken to lack one copy of many genes."""
_REF_SHARE_OF_KEPT_COPIES = 0.6
"""How often the copy that such a sample keeps seems to be REF. Reads with ALT are a little harder to align."""
_LINKED_BASES = 2000
"""An anchor's weight is one over the square root of the number of its kind within so many bases."""

SITES_AT_ONCE = 1024
_WEIGHT_UNITS = 32
_SCORE_UNITS = 128
"""Weights and scores are whole numbers of these units. Sums over SITES_AT_ONCE sites are then exact in 32 bits."""
_UNITS_OF_SUMS = 2 * _WEIGHT_UNITS * _SCORE_UNITS
Scores = NDArray[np.float32]


class _Layers(NamedTuple):
    """Sums over sites, which are stored one above the other as the first axis of an array.

    The last three have one more axis in front: the LOD against a stranger, and that against a sibling.
    """

    sites: Ints
    differing: Ints
    opposite: Ints
    """The LOD from only whether the other sample shows REF alone where the anchor shows ALT alone."""
    both: Ints
    """The LODs at the anchors that show both alleles."""
    only_alt: Ints
    """The LODs at the anchors that show only ALT, where its frequency is known."""
    only_alt_of_unknown_frequency: Ints

    @classmethod
    def of(cls, sums: Ints) -> "_Layers":
        return cls(sums[0, ...], sums[1, ...], sums[2, ...], sums[3:5], sums[5:7], sums[7:9])

    @property
    def homozygous(self) -> Ints:
        """The LODs at all anchors that show only ALT.

        Where the genome has a rare allele, nearly everyone is homozygous for ALT. So without a known frequency, such
        sites can make up for others of their kind that differ, but never speak for one individual.
        """
        lods: Ints = self.only_alt + np.minimum(self.only_alt_of_unknown_frequency, 0)
        return lods


LAYERS = 3 + 3 * 2
"""There are three plain layers and three pairs."""


class Panel(NamedTuple):
    """The sorted sites at which samples are compared, with the frequency of each ALT allele, or NaN."""

    sites: Ints
    frequencies: Floats

    def take(self, which: slice | Mask) -> "Panel":
        return Panel(self.sites[which], self.frequencies[which])


class Evidence(NamedTuple):
    """What speaks for or against one individual. Each field has an entry for every pair that was compared."""

    sites: Floats
    """The number of sites at which one sample has an anchor and the other covers it."""
    differing: Floats
    """The number of those at which the two differ."""
    lod: Floats
    """The base-10 logarithm of how much likelier one individual is than two."""

    @classmethod
    def of_sums(cls, sums: Ints) -> "Evidence":
        """Return the evidence from what `sums_at` has returned, added up over all sites."""
        sums = sums.astype(np.int64)
        forward = _Layers.of(sums)
        total = _Layers.of(sums + sums.transpose(0, 2, 1))
        lods = _combined(total.both + total.homozygous)
        # If the second of a pair has lost copies, its anchors that show only ALT may be heterozygous in the first.
        of_second = _Layers.of(sums.transpose(0, 2, 1))
        if_second_has_lost = _combined(forward.homozygous + of_second.both + np.minimum(of_second.opposite, 0))
        if_either_has_lost = np.maximum(if_second_has_lost, if_second_has_lost.T)
        lowest_lods = np.minimum(if_either_has_lost, 0) + _LOD_OF_LOST_COPIES
        return cls(total.sites / 2, total.differing / 2, np.maximum(lods, lowest_lods))

    @property
    def verdicts(self) -> NDArray[np.str_]:
        """SAME, DIFFERENT or UNDECIDED for each pair."""
        is_clear = (self.sites >= MIN_SITES) & (abs(self.lod) >= CLEAR_LOD)
        return np.where(is_clear, np.where(self.lod > 0, SAME, DIFFERENT), UNDECIDED)


def scaled_down(counts: Ints) -> Bytes:
    """Return the counts with at most MAX_DEPTH fragments at a site."""
    depths = counts.sum(axis=-1, keepdims=True)
    scaled: Bytes = np.rint(counts * (MAX_DEPTH / np.maximum(depths, MAX_DEPTH))).astype(np.uint8)
    return scaled


def sums_at(panel: Panel, counts: Bytes, contaminations: Sequence[float]) -> Ints:
    """Compare all samples at up to SITES_AT_ONCE sites. `counts` has a row for each sample.

    The result's axes are the layer, the sample that has the anchors, and the other sample.
    """
    likelihoods = _likelihoods_of(counts, contaminations)
    anchors = _anchors_of(counts, likelihoods)
    # A site at which both samples have an anchor counts half, because it comes up in both directions.
    halves_counted = np.where(anchors == _ONLY_REF, 2, 1) * _is_covered(counts)
    return _sums(panel, anchors, likelihoods, halves_counted.astype(np.float32), _SHOWN_BY_GENOTYPE)


def against_genotypes(panel: Panel, counts: Bytes, is_heterozygous: Mask, contamination: float = 0) -> Evidence:
    """Return the evidence that a sample is the individual who has ALT at all sites of the panel. It has no axes."""
    is_covered = _is_covered(counts)
    panel = panel.take(is_covered)
    likelihoods = _likelihoods_of(counts[None, is_covered], [contamination])
    anchors = np.where(is_heterozygous[None, is_covered], _BOTH, _ONLY_ALT)
    sums = np.zeros(LAYERS, np.int64)
    by_kept_copies = np.zeros(2, np.int64)
    for part in parts_of(panel):
        of_part = panel.take(part), anchors[:, part], likelihoods[:, :, part]
        whole_sites = np.full(anchors[:, part].shape, 2, np.float32)
        sums += _sums(*of_part, whole_sites, _SHOWN_BY_DNA_GENOTYPE)[:, 0, 0]
        by_kept_copies += _lods_of_kept_copies(*of_part)
    layers = _Layers.of(sums)
    if_copies_are_lost = np.minimum(by_kept_copies, 0) + _LOD_OF_LOST_COPIES * _UNITS_OF_SUMS
    lod = _combined(np.maximum(layers.both, if_copies_are_lost) + layers.homozygous)
    return Evidence(layers.sites / 2, layers.differing / 2, lod)


def parts_of(panel: Panel) -> list[slice]:
    """Return the stretches of the panel that are compared at once."""
    return [slice(start, start + SITES_AT_ONCE) for start in range(0, len(panel.sites), SITES_AT_ONCE)]


def _is_covered(counts: Bytes) -> Mask:
    is_covered: Mask = counts[..., 0] + counts[..., 1] >= _MIN_DEPTH
    return is_covered


def _combined(sums: Ints) -> Floats:
    """Return the LOD against any other individual, from the sums against a stranger and against a sibling."""
    against_stranger, against_sibling = sums * (np.log(10) / _UNITS_OF_SUMS)
    log_odds_of_two = np.logaddexp(
        np.log(1 - _SIBLING_SHARE) - against_stranger, np.log(_SIBLING_SHARE) - against_sibling
    )
    return np.asarray(-log_odds_of_two / np.log(10))


def _sums(panel: Panel, anchors: Ints, likelihoods: Scores, halves_counted: Scores, shown_by_genotype: Floats) -> Ints:
    """Return the layers for each row of `anchors` and each other sample, which has these `likelihoods`.

    `halves_counted` is 2 where the other sample's site counts in full, 1 where it counts half, and else zero.
    """
    # Every rank holds such an array, and 32 bits are enough for the sums over a whole panel.
    sums: Ints = np.zeros((LAYERS, len(anchors), len(halves_counted)), np.int32)
    layers = _Layers.of(sums)

    def add(layer: Ints, of_anchors: Mask | Scores, of_others: Mask | Scores, sites: Mask | None = None) -> None:
        """Add the sum of products over these sites, or over all, for each pair of samples."""
        factors = [of_anchors.astype(np.float32, copy=False), of_others * halves_counted]
        left, right = factors if sites is None else (factor.compress(sites, axis=1) for factor in factors)
        layer += (left @ right.T).astype(np.int32)

    add(layers.sites, anchors != _ONLY_REF, halves_counted > 0)
    best_likelihoods = likelihoods.max(axis=0)
    for way in (_BOTH, _ONLY_ALT):
        add(layers.differing, anchors == way, best_likelihoods > _ODDS_OF_DIFFERING * likelihoods[way])

    weights = _weights_of(anchors == _BOTH, panel.sites)
    for layer, shown_by_other in zip(layers.both, _shown_by_others(1, panel, shown_by_genotype), strict=True):
        add(layer, weights, _scores(shown_by_genotype[:, [1]], shown_by_other, likelihoods))

    weights = _weights_of(anchors == _ONLY_ALT, panel.sites)
    has_frequency = ~np.isnan(panel.frequencies)
    shown_by_same = shown_by_genotype[:, [2]]
    shown_by_others = _shown_by_others(2, panel, shown_by_genotype)
    for index, shown_by_other in enumerate(shown_by_others):
        scores = _scores(shown_by_same, shown_by_other, likelihoods)
        add(layers.only_alt[index], weights, scores, has_frequency)
        add(layers.only_alt_of_unknown_frequency[index], weights, scores, ~has_frequency)
    shown_by_stranger, _ = shown_by_others
    # This sample is like a stranger, except that it shows the opposite allele as rarely as the same individual does.
    but_for_opposites = shown_by_stranger * ((1 - shown_by_same[_ONLY_REF]) / (1 - shown_by_stranger[_ONLY_REF]))
    but_for_opposites[_ONLY_REF] = shown_by_same[_ONLY_REF]
    add(layers.opposite, weights, _scores(but_for_opposites, shown_by_stranger, likelihoods))
    return sums


def _lods_of_kept_copies(panel: Panel, anchors: Ints, likelihoods: Scores) -> Ints:
    """Return one sample's two sums at an individual's heterozygous sites, from only which allele is shown alone.

    A sample that loses copies keeps ALT nearly as often as REF, while another individual mostly has REF.
    """
    weights = _weights_of(anchors == _BOTH, panel.sites)
    sums = []
    for shown_by_other in _shown_by_others(1, panel, _SHOWN_BY_DNA_GENOTYPE):
        both = shown_by_other[_BOTH]
        only_ref = (1 - both) * _REF_SHARE_OF_KEPT_COPIES
        scores = _scores(np.array([only_ref, both, 1 - both - only_ref]), shown_by_other, likelihoods)
        sums.append(2 * int(weights[0] @ scores[0]))
    return np.array(sums)


def _scores(shown_by_same: Floats, shown_by_other: Floats, likelihoods: Scores) -> Scores:
    """Return each sample's LOD at each site in _SCORE_UNITS. The first two have a row for each way of showing."""
    if_same, if_other = (
        np.einsum("ws,wns->ns", shown.astype(np.float32), likelihoods)
        for shown in np.broadcast_arrays(shown_by_same, shown_by_other)
    )
    scores: Scores = np.rint(_SCORE_UNITS * np.log10(if_same / if_other))
    return scores


def _shown_by_others(alt_alleles: int, panel: Panel, shown_by_genotype: Floats) -> tuple[Floats, Floats]:
    """Return how a stranger and a sibling of an individual with so many `alt_alleles` show each site.

    Each has a row for each way of showing, and a column for each site.
    """
    known_frequencies = (1 - _SHARED_ANCESTRY) * panel.frequencies + _SHARED_ANCESTRY * alt_alleles / 2
    frequencies = np.nan_to_num(known_frequencies, nan=_CAUTIOUS_FREQUENCIES[alt_alleles])

    def with_one_allele_from_population(alt_chance: float | Floats) -> Floats:
        """Return how likely 0, 1 and 2 ALT alleles are, if the other allele is ALT with this chance."""
        none = (1 - alt_chance) * (1 - frequencies)
        two = alt_chance * frequencies
        return np.array([none, 1 - none - two, two])

    stranger = with_one_allele_from_population(frequencies)
    parent = with_one_allele_from_population(alt_alleles / 2)
    twin = np.eye(3)[:, [alt_alleles]]
    sibling = stranger / 4 + parent / 2 + twin / 4
    return shown_by_genotype @ stranger, shown_by_genotype @ sibling


def _weights_of(is_anchor: Mask, sites: Ints) -> Scores:
    """Return the weight of each sample's anchors in _WEIGHT_UNITS, and zero at its other sites."""
    anchors_before = np.pad(np.cumsum(is_anchor, axis=1, dtype=np.float32), ((0, 0), (1, 0)))
    starts = np.searchsorted(sites, sites - _LINKED_BASES)
    stops = np.searchsorted(sites, sites + _LINKED_BASES, side="right")
    linked_anchors = anchors_before[:, stops] - anchors_before[:, starts]
    weights: Scores = is_anchor * np.rint(_WEIGHT_UNITS / np.sqrt(np.maximum(linked_anchors, 1)))
    return weights


def _anchors_of(counts: Bytes, likelihoods: Scores) -> Ints:
    """Return _BOTH or _ONLY_ALT at each sample's anchors, and _ONLY_REF at its other sites."""
    only_ref, both, only_alt = likelihoods
    has_enough_of_each = np.minimum(counts[..., 0], counts[..., 1]) >= _MIN_FRAGMENTS_OF_EACH
    shows_both = has_enough_of_each & (both > _ANCHOR_ODDS * np.maximum(only_ref, only_alt))
    shows_only_alt = only_alt > _ANCHOR_ODDS * np.maximum(only_ref, both)
    return np.select([shows_both, shows_only_alt], [_BOTH, _ONLY_ALT], _ONLY_REF)


def _likelihoods_of(counts: Bytes, contaminations: Sequence[float]) -> Scores:
    """Return the likelihoods of the three ways of showing. The axes are the way, the sample and the site."""
    likelihoods = np.empty((3, *counts.shape[:2]), np.float32)
    indices = counts[..., 0].astype(np.intp) * (MAX_DEPTH + 1) + counts[..., 1]
    for sample, contamination in enumerate(contaminations):
        likelihoods[:, sample] = _likelihood_table(round(contamination, 2)).take(indices[sample], axis=1)
    return likelihoods


@lru_cache
def _likelihood_table(contamination: float) -> Scores:
    """Return the likelihoods of the three ways, relative to the best, with a column for every pair of counts."""
    refs, alts = np.indices((MAX_DEPTH + 1, MAX_DEPTH + 1)).reshape(2, -1)

    def of_mixture(shares: Sequence[tuple[float, float]], others: Ints, chosen: Ints) -> Floats:
        """Return the likelihood of the counts, if the `chosen` allele has one of these shares, with these chances."""
        return np.asarray(sum(chance * share**chosen * (1 - share) ** others for share, chance in shares))

    stray_shares = [
        (error + contamination * copies, error_chance * copies_chance)
        for error, error_chance in _ERRORS.items()
        for copies, copies_chance in _FOREIGN_COPIES.items()
    ]
    only_ref = of_mixture(stray_shares, refs, alts)
    both = of_mixture(list(_BALANCES.items()), refs, alts)
    only_alt = of_mixture(stray_shares, alts, refs)
    table = np.array([only_ref, both, only_alt])
    relative: Scores = (table / table.max(axis=0)).astype(np.float32)
    return relative
