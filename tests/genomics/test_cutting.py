"""Regions, shards, BAM parts and intervals."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpirna.formats.records import Records
from mpirna.genomics import intervals
from mpirna.genomics.bam_parts import parts_of, plan_parts, sample_keys
from mpirna.genomics.calling.selection import ExactSelection
from mpirna.genomics.calling.shards import HALO, Shards
from mpirna.genomics.cuts import BIN_BITS, costs_between, cut_evenly, gap_edges
from mpirna.genomics.preparation.regions import Regions
from mpirna.genomics.survey import Survey
from tests.genomics.plain_reads import Reference

spans = st.lists(st.tuples(st.integers(0, 60), st.integers(1, 9)), max_size=12)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return Reference(tmp_path_factory.mktemp("reference"), 60_000)


@given(spans, spans)
def test_merged_intervals_and_overlap_equal_sets_of_sites(some, queries):
    (starts, lengths), (at, sizes) = (np.array(rows, np.int64).reshape(-1, 2).T for rows in (some, queries))
    union = intervals.merged(starts, starts + lengths)
    sites = {site for start, length in some for site in range(start, start + length)}
    assert [site for start, end in union for site in range(start, end)] == sorted(sites)
    wanted = [not sites.isdisjoint(range(start, start + length)) for start, length in queries]
    assert intervals.overlapping(at, at + sizes, union).tolist() == wanted


def test_bed_lines_stop_at_contig_edges(reference):
    genome = reference.genome
    across = np.array([[-50, genome.starts[0] + 5], [genome.starts[1] - 10, genome.size + 99]])
    assert intervals.bed_text(across, genome) == "a\t0\t5\na\t59994\t60000\nb\t0\t60000\n"


@given(st.lists(st.sampled_from([0, 0, 0, 1, 5, 40]), min_size=1, max_size=200), st.integers(1, 60), st.integers(1, 9))
def test_cuts_cover_every_bin_once(costs, target, fewest_bins):
    costs = np.array(costs, np.float64)
    edges = cut_evenly(costs, gap_edges(costs > 0, 1), target, 1.5, fewest_bins)
    assert (edges[0], edges[-1]) == (0, len(costs))
    assert (np.diff(edges) > 0).all()
    assert sum(costs_between(costs, edges)) == costs.sum()


def test_cuts_prefer_gaps_and_otherwise_fall_among_reads():
    costs = np.array([5, 5, 0, 0, 0, *[1] * 40], np.float64)
    assert cut_evenly(costs, gap_edges(costs > 0, 1), 12, 1.5, 1).tolist() == [0, 3, 17, 29, 45]


def test_a_piece_goes_to_every_shard_that_sees_it(reference):
    rng, genome = np.random.default_rng(1), reference.genome
    starts = np.concatenate([rng.integers(0, 9000, 2000), rng.integers(20_000, 23_000, 900)])
    pieces = reference.records([reference.line(f"r{n}", start) for n, start in enumerate(starts)])
    survey = Survey.empty(genome)
    survey.add(pieces, genome, ExactSelection(), 100)
    shards = Shards.plan(survey.piece_ends, 130, 2)
    assert set(shards.halos[1:-1]) == {0, HALO}
    copies, numbers = shards.route(pieces, genome)
    wanted = {
        (piece, number)
        for piece, site in enumerate(starts + genome.starts[0])
        for number in range(len(shards.costs))
        if site < shards[number].seen.stop and site + 50 > shards[number].seen.start
    }
    assert wanted <= set(zip(copies.templates.tolist(), numbers.tolist(), strict=True))
    assert len(copies) < 1.2 * len(wanted)


def test_mates_travel_together_and_haunt_the_region_of_their_own_end(reference):
    pair = reference.records([reference.line("p", 100, flag=99), reference.line("p", 900, flag=147)])
    pair.ordinals[:] = [0, 1]
    routed, regions = Regions(np.array([0, 2, 999]) << BIN_BITS, [1, 1]).route(pair, reference.genome, True)
    assert (routed.ordinals.tolist(), regions.tolist()) == ([0, 1, ~1], [0, 0, 1])


def test_one_crowded_position_is_cut_into_parts_that_join_in_order(reference):
    lines = [reference.line(f"r{n}", 500 if n % 10 else n) for n in range(12_000)]
    records = reference.records(lines)
    parts = parts_of(records, reference.genome, plan_parts([sample_keys(records, reference.genome, 2000)], 2000))
    assert np.bincount(parts).max() < 3500
    joined = Records.join([records.take(parts == part).in_star_order() for part in range(parts.max() + 1)])
    assert joined.ordinals.tolist() == records.in_star_order().ordinals.tolist()
