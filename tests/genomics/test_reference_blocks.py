import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mpirna.formats.genome import write_genome
from mpirna.genomics import intervals
from mpirna.genomics.calling.reference_blocks import Stitcher

bases = st.sets(st.integers(0, 40))


def as_intervals(sites):
    starts = np.array(sorted(sites), np.int64)
    return intervals.merged(starts, starts + 1)


@given(bases, bases)
def test_intersection_and_difference_are_those_of_sets(ours, theirs):
    pair = as_intervals(ours), as_intervals(theirs)
    assert intervals.intersection(*pair).tolist() == as_intervals(ours & theirs).tolist()
    assert intervals.without(*pair).tolist() == as_intervals(ours - theirs).tolist()


def test_a_deletion_across_an_edge_shortens_the_next_shards_block_even_if_that_shard_missed_it(tmp_path):
    (tmp_path / "given.fa").write_text(">c\nACGTACGTACGTACGTACGT\n")
    genome = write_genome(tmp_path / "given.fa", tmp_path / "genome.fa")
    first = int(genome.starts[0])

    def block(start, end):
        return b"c\t%d\t.\tN\t<NON_REF>\t.\t.\tEND=%d\tGT\tseen\n" % (start, end)

    deletion = b"c\t9\t.\tACGT\tA,<NON_REF>\t9\t.\tDP=9\tGT\t0/1\n"
    for right in ([block(5, 15)], [block(5, 8), deletion, block(13, 15)]):
        shards = [(range(first + 10), [block(3, 8), deletion, block(13, 15)]), (range(first + 10, 99), right)]
        rows = [
            line.decode().split()
            for line in Stitcher(genome, intervals.whole(genome), [3] * len(genome.names)).stitched(shards)
        ]
        assert [(row[1], row[7], row[9]) for row in rows] == [
            ("1", "END=2", "0/0/0:0:0:0:0,0,0,0"),
            ("3", "END=8", "seen"),
            ("9", "DP=9", "0/1"),
            ("13", "END=15", "seen"),
            ("16", "END=20", "0/0/0:0:0:0:0,0,0,0"),
        ]
