"""On simulated counts. tests/commands/test_alleles.py does the same from reads."""

import numpy as np
import pytest
from scipy import stats

from mpirna.genomics.alleles import identity, imbalance
from mpirna.genomics.alleles.identity import DIFFERENT, SAME, UNDECIDED
from tests.people import common_frequencies, family_and_others


@pytest.mark.parametrize("blocks", [1, 2, 4])
def test_imbalanced_genes_are_found_with_or_without_phase(blocks):
    rng, genes = np.random.default_rng(blocks), np.repeat(np.arange(1000), blocks)
    is_uneven = np.arange(1000) < 200
    first = rng.binomial(100 // blocks, np.where(is_uneven[genes], rng.choice([0.25, 0.75], len(genes)), 0.5))
    second = 100 // blocks - first
    _, p_values = imbalance.gene_tests(genes, first, second, imbalance.dispersion_of(first, second))
    found = imbalance.false_discovery_rates(p_values, np.full(1000, 100)) <= 0.05
    # Benjamini and Hochberg reject all tests up to the last whose p-value is within its share of the rate.
    ascending = np.sort(p_values)
    threshold = ascending[ascending <= 0.05 * np.arange(1, 1001) / 1000].max()
    assert (found == (p_values <= threshold)).all()
    assert found[is_uneven].mean() >= 0.9
    assert (~is_uneven[found]).mean() <= 0.05


def test_overdispersion_is_not_taken_for_imbalance():
    rng = np.random.default_rng(1)
    depths = rng.integers(10, 1000, 2000)
    ref = rng.binomial(depths, rng.beta(19.5, 19.5, len(depths)))
    dispersion = imbalance.dispersion_of(ref, depths - ref)
    assert dispersion == 0.025
    p_values = imbalance.site_p_values(ref, depths - ref, dispersion)
    assert p_values[0] == pytest.approx(2 * stats.betabinom.cdf(min(ref[0], depths[0] - ref[0]), depths[0], 19.5, 19.5))
    assert (
        (p_values < 0.05).mean()
        < 0.06
        < (2 * stats.binom.cdf(np.minimum(ref, depths - ref), depths, 0.5) < 0.05).mean()
    )


def library_of(person, rng, other=None, share=0):
    """Genes of three sites. A third are uneven and a twentieth silenced, differently in each library."""
    genes = person.shape[1] // 3
    skews = np.repeat(rng.choice([0.5, 0.8, 0.2, 0, 1], genes, p=[0.65, 0.15, 0.15, 0.025, 0.025]), 3)
    alts = skews * person[0] + (1 - skews) * person[1]
    alts = alts if other is None else (1 - share) * alts + share * other.mean(axis=0)
    depths = rng.poisson(np.repeat(rng.lognormal(3, 1, genes), 3))
    found = rng.binomial(depths, np.clip(alts, 0.001, 0.999))
    return np.column_stack([depths - found, found])


def verdicts_of(counts):
    evidence, shares = identity.examine(counts)
    return np.vectorize(identity.verdict_of)(evidence.sites, evidence.lod), shares


@pytest.mark.parametrize("seed", range(3))
def test_relatives_are_told_apart_and_mixtures_measured(seed):
    rng = np.random.default_rng(seed)
    people, owners = family_and_others(common_frequencies(900, rng), rng), np.arange(24) // 3
    counts = [library_of(people[owner], rng) for owner in owners]
    counts[0], counts[15] = library_of(people[0], rng, people[7], 0.05), library_of(people[5], rng, people[6], 0.2)
    verdicts, shares = verdicts_of(counts)
    assert (verdicts == np.where(owners[:, None] == owners, SAME, DIFFERENT)).all()
    assert [shares.pop(15), shares.pop(0)] == pytest.approx([0.2, 0.05], rel=1 / 3)
    assert max(shares) < 0.01
    labels = [f"person {owner}" for owner in owners]
    assert identity.misfits(labels, verdicts) == {}
    labels[6], labels[9] = labels[9], labels[6]
    assert identity.misfits(labels, verdicts) == {6: ([10, 11], [7, 8]), 9: ([7, 8], [10, 11])}


def test_few_sites_give_no_verdict_and_no_estimate():
    verdicts, shares = verdicts_of([np.tile([0, 99], (19, 1)), np.tile([0, 99], (19, 1)), np.tile([99, 0], (19, 1))])
    assert {*verdicts.ravel(), *shares} == {UNDECIDED, None}
    assert identity.misfits([], []) == {}, "as when all samples come as gVCFs"


@pytest.mark.parametrize("dispersion", [0.001, 0.004, 0.1])
def test_one_fragment_says_nothing_of_a_genes_balance(dispersion):
    shares, p_values = imbalance.gene_tests(np.arange(2), np.array([1, 0]), np.array([0, 1]), dispersion)
    assert shares.tolist() == [0.5, 0.5]
    assert p_values == pytest.approx([1, 1], abs=1e-4)
