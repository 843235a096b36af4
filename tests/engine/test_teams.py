from hypothesis import given
from hypothesis import strategies as st

from mpirna.runtime.teams import Teams, call_seconds, count_seconds

GB = 10**9


def sizes_of(teams):
    return [len(nodes) for nodes in teams.nodes]


def test_one_sample_gets_all_nodes_and_many_samples_one_each():
    assert sizes_of(Teams.plan([25 * GB], [20] * 8, call_seconds, None)) == [8]
    assert sizes_of(Teams.plan([5 * GB] * 96, [20] * 32, call_seconds, None)) == [1] * 32
    assert sizes_of(Teams.plan([5 * GB] * 4, [20] * 8, call_seconds, None)) == [2] * 4


def test_one_deep_sample_among_small_ones_is_not_left_to_one_node():
    assert sizes_of(Teams.plan([50 * GB, GB, GB, GB], [20] * 4, call_seconds, None)) == [4]
    assert sizes_of(Teams.plan([50 * GB, GB, GB, GB], [20] * 4, call_seconds, 1)) == [1] * 4


@given(
    st.lists(st.integers(0, 50 * GB), max_size=30),
    st.lists(st.integers(1, 64), min_size=1, max_size=12),
    st.sampled_from([call_seconds, count_seconds]),
    st.none() | st.integers(1, 15),
)
def test_every_node_and_sample_is_in_one_team_the_largest_first(sizes, node_ranks, seconds, team_nodes):
    teams = Teams.plan(sizes, node_ranks, seconds, team_nodes)
    assert [node for nodes in teams.nodes for node in nodes] == list(range(len(node_ranks)))
    assert sorted(sample for own in teams.samples for sample in own) == list(range(len(sizes)))
    assert all(own == sorted(own, key=lambda sample: -sizes[sample]) for own in teams.samples)
    assert teams.min_nodes >= min(team_nodes or 1, len(node_ranks))
