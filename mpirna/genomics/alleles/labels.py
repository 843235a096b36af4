"""Which samples are not the individual that the sheet names, by the verdicts on all pairs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mpirna.genomics.alleles.identity import DIFFERENT, SAME

Suspects = dict[int, tuple[list[int], list[int]]]
WRONG = "wrong"
RIGHT = "right"
UNCLEAR = "unclear"


def misfits(individuals: Sequence[str], verdicts: NDArray[np.str_]) -> Suspects:
    """Return the samples that their individual's other samples do not confirm, or that match another individual.

    Each comes with two lists: the samples that should be the same and are not, and those that should not be and are.
    """
    labels = np.array(individuals)
    are_both_labelled = np.outer(labels != "", labels != "") & ~np.eye(len(labels), dtype=bool)
    have_same_label = are_both_labelled & (labels[:, None] == labels)

    match_counts = (have_same_label & (verdicts == SAME)).sum(axis=1)
    wrongly_different = have_same_label & (verdicts == DIFFERENT)
    is_confirmed = (match_counts > 0) & (match_counts >= wrongly_different.sum(axis=1))

    # A confirmed sample is not blamed for matching an unconfirmed one, nor for differing from any.
    is_excused = np.outer(is_confirmed, ~is_confirmed)
    wrongly_same = are_both_labelled & ~have_same_label & (verdicts == SAME) & ~is_excused
    wrongly_different &= ~is_confirmed[:, None]

    suspects = np.flatnonzero((wrongly_different | wrongly_same).any(axis=1)).tolist()
    return {
        sample: (np.flatnonzero(wrongly_different[sample]).tolist(), np.flatnonzero(wrongly_same[sample]).tolist())
        for sample in suspects
    }


def judge_label(sample: int, suspects: Suspects, verdicts_of_dna: Sequence[str]) -> str:
    """Tell whether a suspect's label is likely WRONG or RIGHT, or whether that is UNCLEAR.

    A sample's own genotypes from DNA decide. Without them, of two samples that contradict each other, the one with
    more contradictions is blamed, since changing its label explains more.
    """
    if verdicts_of_dna[sample] in (SAME, DIFFERENT):
        return RIGHT if verdicts_of_dna[sample] == SAME else WRONG
    wrongly_different, wrongly_same = suspects[sample]
    contradicted = [*wrongly_different, *wrongly_same]
    # A sample that does not fit its own genotypes explains the contradiction by itself.
    others = [other for other in contradicted if verdicts_of_dna[other] != DIFFERENT]
    if any(verdicts_of_dna[other] == SAME or other not in suspects for other in others):
        return WRONG
    counts_of_others = [sum(map(len, suspects[other])) for other in others]
    if all(len(others) < count for count in counts_of_others):
        return RIGHT
    return WRONG if len(others) > max(counts_of_others) else UNCLEAR
