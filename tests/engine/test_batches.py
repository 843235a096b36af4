from types import SimpleNamespace

from mpirna.runtime.batches import BatchWriter


def test_batches_of_a_node_keep_apart_when_its_ranks_get_other_numbers_in_a_team(tmp_path):
    worlds = [SimpleNamespace(rank=1 + place, node=SimpleNamespace(rank=place)) for place in range(2)]
    first, second = (BatchWriter(tmp_path, SimpleNamespace(world=world)) for world in worlds)
    first.put(b"outside a team")
    worlds[1].rank = 1
    second.put(b"in one")
    assert len(list(tmp_path.iterdir())) == 2
