"""Identity and contamination on simulated counts. tests/commands/test_identity.py does the same from real reads."""

import numpy as np
import pytest

from mpirna.genomics.alleles import cohort, identity
from mpirna.genomics.alleles.identity import DIFFERENT, SAME, UNDECIDED, Panel
from mpirna.genomics.alleles.labels import judge_label, misfits
from tests.pipelines import thorough

HAPLOTYPES = 6
"""The population has so many versions of each gene, so a gene's sites are tightly linked."""
OWNERS = np.arange(16) // 2
ARE_SAME = OWNERS[:, None] == OWNERS


class Family:
    """Two parents, three strangers and the parents' three children. Neighbouring genes recombine one time in ten."""

    def __init__(self, seed, genes):
        self.rng = rng = np.random.default_rng(seed)
        self.genes = genes
        self.gene_of_site = np.repeat(np.arange(genes), np.maximum(1, rng.poisson(rng.lognormal(1.3, 0.7, genes))))
        self.indices = np.arange(len(self.gene_of_site))
        spans = rng.lognormal(9.5, 1, genes).clip(500, 150_000)[self.gene_of_site]
        self.sites = np.sort(200_000 * self.gene_of_site + rng.integers(spans))
        self.versions = rng.random((HAPLOTYPES, len(self.sites))) < rng.beta(0.6, 0.8, len(self.sites))
        self.version_shares = rng.dirichlet([0.8] * HAPLOTYPES, genes)
        self.frequencies = (self.version_shares[self.gene_of_site].T * self.versions).sum(axis=0)
        self.expression = rng.lognormal(0, 1, genes)[self.gene_of_site]
        self.people = [np.array([self._haplotype(), self._haplotype()]) for _ in range(5)]
        self.people += [np.array([self._gamete(parent) for parent in self.people[:2]]) for _ in range(3)]

    def _haplotype(self):
        chosen = self.rng.multinomial(1, self.version_shares).argmax(axis=1)
        return self.versions[chosen[self.gene_of_site], self.indices]

    def _gamete(self, parent):
        copies = (self.rng.integers(2) + np.cumsum(self.rng.random(self.genes) < 0.1)) % 2
        return parent[copies[self.gene_of_site], self.indices]

    def library(self, person, depth=20, guest=0, guest_share=0, silenced=0.05):
        """A third of the genes are uneven and some are silenced, differently in each library."""
        chances = [0.7 - silenced, 0.15, 0.15, silenced / 2, silenced / 2]
        skews = self.rng.choice([0.5, 0.8, 0.2, 0, 1], self.genes, p=chances)[self.gene_of_site]
        first, second = self.people[person]
        alt_shares = (1 - guest_share) * (skews * first + (1 - skews) * second)
        alt_shares += guest_share * self.people[guest].mean(axis=0)
        depths = self.rng.poisson(depth * self.expression)
        alts = self.rng.binomial(depths, alt_shares.clip(0.002, 0.998))
        return identity.scaled_down(np.column_stack([depths - alts, alts]))

    def panel(self, knows_frequencies):
        return Panel(self.sites, self.frequencies if knows_frequencies else np.full(len(self.sites), np.nan))

    def examine(self, libraries, knows_frequencies=False):
        counts = np.array(libraries)
        is_called = (counts[..., 1] >= 2).any(axis=0)
        return cohort.examine(self.panel(knows_frequencies).take(is_called), counts[:, is_called])

    def against(self, person, library, knows_frequencies=False):
        alt_alleles = self.people[person].sum(axis=0)
        has_alt = alt_alleles > 0
        panel = self.panel(knows_frequencies).take(has_alt)
        return identity.against_genotypes(panel, library[has_alt], alt_alleles[has_alt] == 1)


@pytest.mark.parametrize("seeds", [range(1000, 1002), thorough(range(2000, 2050))])
def test_hardly_any_verdict_on_a_family_is_wrong(seeds):
    """The model was tuned on other seeds."""
    pairs = np.triu_indices(len(OWNERS), 1)
    wrong = 0
    verdict_count = 0
    for genes in (10, 30, 100, 300):
        for depth in (2, 20):
            verdicts = []
            for seed in seeds:
                family = Family(seed, genes)
                evidence, _ = family.examine([family.library(owner, depth) for owner in OWNERS], seed % 2)
                verdicts.append(evidence.verdicts[pairs])
            is_decided = np.array(verdicts) != UNDECIDED
            is_wrong = is_decided & ((np.array(verdicts) == SAME) != ARE_SAME[pairs])
            print(
                f"{genes} genes, depth {depth}: {is_wrong.sum()} wrong, {is_decided.sum()} of {is_decided.size} decided"
            )
            wrong += is_wrong.sum()
            verdict_count += is_decided.sum()
    assert is_decided.mean() > 0.99, "with many deep genes"
    assert wrong < verdict_count / 1000


@pytest.mark.parametrize("seed", range(3))
def test_mixtures_are_measured_and_swaps_found(seed):
    family = Family(seed, 400)
    libraries = [family.library(owner) for owner in OWNERS]
    libraries[0] = family.library(0, guest=3, guest_share=0.05)
    libraries[9] = family.library(4, guest=2, guest_share=0.2)
    evidence, estimates = family.examine(libraries)
    assert (evidence.verdicts == np.where(ARE_SAME, SAME, DIFFERENT)).all()
    shares = [estimate.share for estimate in estimates]
    assert [shares.pop(9), shares.pop(0)] == pytest.approx([0.2, 0.05], rel=1 / 3)
    assert max(shares) < 0.01
    labels = [f"person {owner}" for owner in OWNERS]
    assert misfits(labels, evidence.verdicts) == {}
    labels[10], labels[12] = labels[12], labels[10]
    assert misfits(labels, evidence.verdicts).keys() == {10, 11, 12, 13}


@pytest.mark.parametrize("knows_frequencies", [False, True])
def test_a_sample_fits_only_its_genotypes(knows_frequencies):
    family = Family(1, 400)
    library = family.library(5)
    verdicts = [str(family.against(person, library, knows_frequencies).verdicts) for person in range(8)]
    assert verdicts == [SAME if person == 5 else DIFFERENT for person in range(8)]


def test_silencing_of_most_genes_is_no_swap():
    family = Family(1, 1000)
    assert family.against(0, family.library(0, silenced=0.7)).verdicts != DIFFERENT


@pytest.mark.parametrize("knows_frequencies", [False, True])
@pytest.mark.parametrize("silenced", [0.2, 0.4, 0.7])
def test_a_tumour_that_has_lost_copies_is_not_another_individual(silenced, knows_frequencies):
    family = Family(2, 2000)
    libraries = [family.library(0, silenced=silenced), family.library(0), family.library(2), family.library(5)]
    evidence, _ = family.examine(libraries, knows_frequencies)
    assert evidence.verdicts[0, 1] != DIFFERENT
    assert evidence.verdicts[0, 2] == evidence.verdicts[1, 3] == DIFFERENT


def test_heterozygous_sites_alone_tell_a_stranger_from_a_sample_that_has_lost_copies():
    rng = np.random.default_rng(1)
    panel = Panel(10**5 * np.arange(1000), np.full(1000, np.nan))
    stranger = rng.binomial(2, rng.beta(0.8, 2, 1000))
    with_lost_copies = rng.choice(3, 1000, p=[0.4, 0.25, 0.35])
    verdicts = []
    for alt_alleles in (stranger, with_lost_copies):
        counts = (10 * np.column_stack([2 - alt_alleles, alt_alleles])).astype(np.uint8)
        verdicts.append(identity.against_genotypes(panel, counts, np.ones(1000, bool)).verdicts)
    assert verdicts == [DIFFERENT, UNDECIDED]


def evidence_on(rows, spacing=100_000, frequency=np.nan):
    """Each row is a number of sites, and the REF and ALT counts of two samples there."""
    counts = np.array([pair for count, *pair in rows for _ in range(count)], np.uint8).transpose(1, 0, 2)
    sites = spacing * np.arange(counts.shape[1])
    evidence, _ = cohort.examine(Panel(sites, np.full(len(sites), frequency)), counts)
    return identity.Evidence(*(table[0, 1] for table in evidence))


def test_shared_alt_alleles_speak_for_one_individual_only_if_they_are_known_to_be_rare():
    rows = [(500, [0, 50], [0, 50])]
    assert evidence_on(rows) == (500, 0, pytest.approx(0))
    assert evidence_on(rows, frequency=0.999).verdicts == UNDECIDED
    assert evidence_on(rows, frequency=0.2).verdicts == SAME


def test_opposite_homozygotes_are_not_outweighed_by_a_shared_insertion():
    rows = [(60, [0, 99], [0, 99]), (5, [0, 99], [99, 0]), (4, [99, 0], [0, 99])]
    assert evidence_on(rows, spacing=80).lod < 0
    assert evidence_on(rows)[:2] == (69, 9)


def test_the_sites_of_one_exon_count_for_less():
    rows = [(25, [20, 20], [20, 20])]
    assert evidence_on(rows).verdicts == SAME
    assert evidence_on(rows, spacing=50).verdicts == UNDECIDED


def test_few_sites_give_no_verdict_and_no_estimate_and_say_why():
    counts = np.array([[[0, 99]] * 19, [[99, 0]] * 19], np.uint8)
    evidence, estimates = cohort.examine(Panel(10**5 * np.arange(19), np.full(19, np.nan)), counts)
    assert evidence.verdicts[0, 1] == UNDECIDED
    assert estimates[0] == (None, "19 homozygous SNPs have at least 10 fragments, and 20 are needed")


@pytest.mark.parametrize("samples", [0, 2])
def test_a_cohort_may_have_no_sites_or_no_reads(samples):
    evidence, estimates = cohort.examine(Panel(np.zeros(0, int), np.zeros(0)), np.zeros((samples, 0, 2), np.uint8))
    assert evidence.verdicts.tolist() == [[UNDECIDED] * samples] * samples
    assert len(estimates) == samples
    assert misfits(["a"] * samples, evidence.verdicts) == {}


@pytest.mark.parametrize(
    ("people", "labels", "of_dna", "expected"),
    [
        # A confirmed sample is beyond doubt.
        ("aaabb", "aabbb", "", {2: "wrong"}),
        # The sample with two contradictions explains both.
        ("abb", "aab", "", {0: "right", 1: "wrong", 2: "right"}),
        # Either two of these four may have been exchanged, and only DNA tells.
        ("abab", "aabb", "", dict.fromkeys(range(4), "unclear")),
        ("ab", "aa", "", {0: "unclear", 1: "unclear"}),
        ("ab", "aa", "s", {0: "right", 1: "wrong"}),
        ("ab", "aa", "d", {0: "wrong", 1: "right"}),
    ],
)
def test_which_label_is_likely_wrong(people, labels, of_dna, expected):
    verdicts = np.where(np.equal.outer(list(people), list(people)), "same", "different")
    verdicts_of_dna = [{"s": "same", "d": "different", " ": "undecided"}[mark] for mark in of_dna.ljust(len(people))]
    suspects = misfits(list(labels), verdicts)
    assert {sample: judge_label(sample, suspects, verdicts_of_dna) for sample in suspects} == expected
