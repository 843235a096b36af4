import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpirna.errors import MpirnaError
from mpirna.formats.fastq import Chunk, Lane
from mpirna.formats.fastq.mates import rewritten_reads
from tests.formats.mate_names import MATE_NAMES


def fastq(names):
    return "".join(f"@{name}\nAC\n+\n55\n" for name in names).encode()


def after_script(before, after):
    chunk = Chunk(Lane((), 0, 33), list(map(fastq, before)), 0, 0, 0.0)
    reads = rewritten_reads(chunk, chunk.checked(stamped=False), after)
    return [[line[33:].decode() for line in mate.splitlines()[::4]] for mate in reads.mates], reads.dropped


KEPT = st.lists(st.integers(0, 12), unique=True)


@pytest.mark.parametrize("patterns", MATE_NAMES, ids="+".join)
@settings(max_examples=25)
@given(first=KEPT, second=KEPT)
def test_the_pairs_that_both_files_keep_stay_in_the_first_ones_order(first, second, patterns):
    def names(*numbers):
        return [[pattern.format(n) for n in kept] for pattern, kept in zip(patterns, numbers, strict=True)]

    both = [number for number in first if number in second]
    after = [fastq(mate).rstrip() for mate in names(first, second)]
    assert after_script(names(range(13), range(13)), after) == (names(both, both), 13 - len(both))


@pytest.mark.parametrize("endings", [("", ""), ("/1", "/2")])
def test_the_leftovers_of_two_pairs_do_not_become_one(endings):
    before = [[f"SRR1.{n}{ending}" for n in (1, 2)] for ending in endings]
    assert after_script(before, [fastq(["SRR1.1"]), fastq(["SRR1.2"])]) == ([[], []], 2)


def test_repeated_names_pair_up_in_turn():
    assert after_script(["aab", "aab"], [fastq("aab"), fastq("aa")]) == ([["a", "a"]] * 2, 1)


@pytest.mark.parametrize(
    ("after", "message"),
    [
        ([b">a\nAC\n"], "its output is not FASTQ. Record 1"),
        ([fastq("a" * 202)], "it made 202 reads of 201"),
        ([fastq("a" * 201), fastq("b" * 201)], "rename both mates alike"),
    ],
    ids=["FASTA", "more reads", "renamed"],
)
def test_bad_output_is_refused(after, message):
    with pytest.raises(MpirnaError, match=message):
        after_script(["a" * 201] * len(after), after)
