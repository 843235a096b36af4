import random

import pytest

from mpirna.genomics.strandedness import STRANDS, Given, StrandEvidence, decide


def decided(*evidence, given=None):
    return decide(
        [Given(said, "sheet") for said in given or ["auto"] * len(evidence)], [StrandEvidence(*row) for row in evidence]
    )


@pytest.mark.parametrize(
    ("forward", "reverse", "found"),
    [(99, 0, None), (80, 20, "forward"), (5, 95, "reverse"), (60, 40, "unstranded"), (720, 280, None)],
)
def test_inference(forward, reverse, found):
    assert StrandEvidence(forward, reverse).strandedness == found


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
    assert set(decided(*[(40, 1)] * 3)) == {("forward", "consensus", "", "")}


def test_no_evidence_means_unstranded_and_a_warning():
    ((strandedness, source, doubt, _),) = decided((3, 0))
    assert (strandedness, source, "--strandedness" in doubt) == ("unstranded", "default", True)


def test_a_sheet_may_not_lose_reads_but_the_flag_may():
    evidence = (0, 500), (0, 500), (500, 500), (0, 500), (0, 50)
    agreeing, opposite, halving, unstranded, unsure = decided(
        *evidence, given=["reverse", "forward", "forward", "unstranded", "forward"]
    )
    assert (agreeing, unsure) == (("reverse", "sheet", "", ""), ("forward", "sheet", "", ""))
    assert opposite.contradiction.startswith("the sheet says forward, but the reads are reverse")
    assert halving.contradiction.startswith("the sheet says forward, but the reads are unstranded")
    assert (unstranded.strandedness, unstranded.contradiction) == ("unstranded", "")
    (insisted,) = decide([Given("forward", "flag")], [StrandEvidence(0, 500)])
    assert insisted == ("forward", "flag", "counted as forward, as the flag says, but the reads look reverse", "")


def test_every_decision_is_among_the_outcomes_that_a_sample_alone_foresees():
    rng = random.Random(1)
    for _ in range(2000):
        given = [Given(rng.choice(["auto", *STRANDS]), rng.choice(["sheet", "flag"])) for _ in range(3)]
        evidence = [StrandEvidence(rng.randrange(200), rng.randrange(200)) for _ in given]
        for said, reads, decision in zip(given, evidence, decide(given, evidence), strict=True):
            assert decision.strandedness in said.possible_outcomes(reads)


@pytest.mark.parametrize(
    ("forward", "reverse", "is_settled"), [(990, 10, True), (82, 18, False), (500, 500, True), (640, 360, False)]
)
def test_evidence_near_a_threshold_is_not_settled(forward, reverse, is_settled):
    assert StrandEvidence(forward, reverse).is_settled == is_settled
