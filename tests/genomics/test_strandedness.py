import numpy as np
import pytest

from mpirna.genomics.strandedness import decide, infer


def decided(*evidence, given=None):
    return decide(given or ["auto"] * len(evidence), "sheet", *np.array(evidence).T)


@pytest.mark.parametrize(
    ("forward", "reverse", "found"),
    [(99, 0, None), (80, 20, "forward"), (5, 95, "reverse"), (60, 40, "unstranded"), (720, 280, None)],
)
def test_inference(forward, reverse, found):
    assert infer(forward, reverse) == found


def test_a_cell_with_little_evidence_takes_the_consensus_and_one_that_disagrees_is_doubted():
    decisions = decided((0, 500), (3, 400), (9000, 9000), (30, 0))
    assert [decision[:2] for decision in decisions] == [
        ("reverse", "inferred"),
        ("reverse", "inferred"),
        ("unstranded", "inferred"),
        ("reverse", "consensus"),
    ]
    assert [bool(decision.doubt) for decision in decisions] == [False, False, True, False]


def test_tiny_cells_pool_their_evidence():
    assert set(decided(*[(40, 1)] * 3)) == {("forward", "consensus", "")}


def test_no_evidence_means_unstranded_and_a_warning():
    ((strandedness, source, doubt),) = decided((3, 0))
    assert (strandedness, source, "--strandedness" in doubt) == ("unstranded", "default", True)


def test_what_is_given_wins():
    agreeing, clashing = decided((0, 500), (0, 500), given=["reverse", "forward"])
    assert agreeing == ("reverse", "sheet", "")
    assert clashing == ("forward", "sheet", "counted as forward, as the sheet says, but the reads look reverse")
