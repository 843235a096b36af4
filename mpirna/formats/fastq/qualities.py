"""The range of a lane's base qualities, from which their encoding is told."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

_MIN_READS = 200
"""So many show a lane's range."""


class QualityRange(NamedTuple):
    lowest: int = 255
    highest: int = 0
    is_of_few_reads: bool = True

    @classmethod
    def of(cls, qualities: bytes, reads: int) -> Self:
        values = np.frombuffer(qualities, np.uint8)
        return cls(int(values.min(initial=255)), int(values.max(initial=0)), reads < _MIN_READS)


def telling_ranges(lanes: Sequence[QualityRange], proof: int, usual_highest: int) -> list[QualityRange]:
    """The range to judge each of a sample's lanes by. A lane of few reads goes with the lanes that it could be part of.

    A quality below `proof` proves Phred+33, whose qualities seldom pass `usual_highest`.
    """
    proven = [lane for lane in lanes if lane.lowest < proof]
    ceiling = max(usual_highest, *(lane.highest for lane in proven)) if proven else -1
    others = [lane for lane in lanes if lane.highest > ceiling]

    def telling(lane: QualityRange) -> QualityRange:
        if not lane.is_of_few_reads:
            return lane
        kin = others if lane.highest > ceiling else proven
        return QualityRange(min(other.lowest for other in kin), max(other.highest for other in kin))

    return list(map(telling, lanes))
