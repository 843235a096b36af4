"""The range of a lane's base qualities, from which their encoding is told."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

_MIN_READS = 200
"""The number of reads that it takes to show a lane's range."""


class QualityRange(NamedTuple):
    """The lowest and the highest quality of some reads, and whether the reads are too few to go by."""

    lowest: int = 255
    highest: int = 0
    is_of_few_reads: bool = True

    @classmethod
    def of(cls, qualities: bytes, reads: int) -> Self:
        values = np.frombuffer(qualities, np.uint8)
        return cls(int(values.min(initial=255)), int(values.max(initial=0)), reads < _MIN_READS)


def ranges_to_judge_by(lanes: Sequence[QualityRange], proof: int, usual_highest: int) -> list[QualityRange]:
    """Return the range by which to judge the encoding of each of a sample's lanes.

    A lane of few reads gets the joint range of the lanes that it could be part of. A quality below `proof` proves
    Phred+33, whose qualities seldom pass `usual_highest`.
    """
    proven = [lane for lane in lanes if lane.lowest < proof]
    # The ceiling is the highest quality that can pass for Phred+33 in this sample.
    ceiling = max(usual_highest, *(lane.highest for lane in proven)) if proven else -1
    above_ceiling = [lane for lane in lanes if lane.highest > ceiling]

    def range_to_judge_by(lane: QualityRange) -> QualityRange:
        if not lane.is_of_few_reads:
            return lane
        similar = above_ceiling if lane.highest > ceiling else proven
        return QualityRange(min(other.lowest for other in similar), max(other.highest for other in similar))

    return list(map(range_to_judge_by, lanes))
