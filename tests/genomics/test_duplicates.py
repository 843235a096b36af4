import numpy as np
import pytest

from mpirna.formats.bam import ReadGroup
from mpirna.formats.genome import write_genome
from mpirna.genomics.preparation.duplicate_metrics import metrics_text
from mpirna.genomics.preparation.duplicates import ENDS, bucket_of, find_duplicates, read_ends
from tests.genomics.sam_records import records_of

GROUPS = [ReadGroup("g", "S", "L", "U")]
PAIR = [
    "M:1:5:10:10\t99\tc\t11\t60\t4M\t=\t31\t24\tAAAA\tIIII\tRG:Z:g",
    "M:1:5:10:10\t147\tc\t31\t60\t4M\t=\t11\t-24\tAAAA\tIIII\tRG:Z:g",
]


@pytest.fixture
def ends_of(tmp_path):
    (tmp_path / "given.fa").write_text(">c\n" + "A" * 100)
    genome = write_genome(tmp_path / "given.fa", tmp_path / "genome.fa")
    return lambda templates, both=False: read_ends(records_of(templates, genome, tmp_path), GROUPS, both)


def copies(row, count):
    ends = np.repeat(row, count)
    ends["template"] = np.arange(count)
    return ends


def clumps(points):
    unseen, count = set(range(len(points))), 0
    while unseen:
        count, frontier = count + 1, [unseen.pop()]
        while frontier:
            near = unseen & set(np.flatnonzero(abs(points - points[frontier.pop()]).max(axis=1) <= 100))
            unseen -= near
            frontier += near
    return count


def test_pair_ends_come_only_on_request(ends_of):
    assert (len(ends_of([PAIR])), len(ends_of([PAIR], both=True))) == (1, 3)


def test_a_template_with_a_repeated_name_is_not_its_own_duplicate(ends_of):
    assert find_duplicates(ends_of([PAIR + PAIR], both=True), 1)[0].tolist() == []


@pytest.mark.parametrize("side", [300, 1500, 3000])
def test_optical_duplicates_are_all_but_one_of_each_clump(ends_of, side):
    points = np.random.default_rng(side).integers(-side // 2, side // 2, (400, 2))
    ends = copies(ends_of([PAIR]), len(points))
    ends["x"], ends["y"] = points.T
    assert find_duplicates(ends, 1)[1].tolist() == [len(points) - clumps(points)]


@pytest.mark.parametrize(("count", "optical"), [(300_000, 299_999), (1_000_000, 0)])
def test_a_huge_set_keeps_one_pair_and_has_picards_limit_on_optical_duplicates(ends_of, count, optical):
    ends = copies(ends_of([PAIR]), count)
    ends["x"], ends["y"] = np.random.default_rng(0).integers(0, 400, (2, count))
    ends["score"][1234] += 1
    templates, found = find_duplicates(ends, 1)
    assert np.array_equal(templates, np.delete(np.arange(count), 1234))
    assert found.tolist() == [optical]


def test_buckets_are_even_for_regular_positions():
    ends = np.zeros(64_000, ENDS)
    ends["low"] = np.arange(len(ends)) * 64
    assert np.bincount(bucket_of(ends, 64), minlength=64).min() > 850


def test_metrics_of_an_empty_sample_name_it_for_multiqc():
    lines = metrics_text(GROUPS, np.zeros((1, 6), np.int64), np.zeros(1, np.int64), "liver").splitlines()
    assert lines[1].startswith("# MarkDuplicates INPUT=[liver.bam]")
    assert lines[5] == "L" + "\t0" * 8 + "\t"
