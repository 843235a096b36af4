"""The bases and the qualities of checked FASTQ text, as spans of it."""

from typing import NamedTuple

import numpy as np

from mpirna.formats.arrays import Bytes, Ints
from mpirna.formats.fastq import _fastq


class Lines(NamedTuple):
    """One line of each read. That of read i is `text[starts[i]:ends[i]]`."""

    text: Bytes
    starts: Ints
    ends: Ints


def bases_and_qualities(fastq: bytes) -> tuple[Lines, Lines]:
    text = np.frombuffer(fastq, np.uint8)
    name_ends, base_ends, plus_ends, quality_ends = _fastq.line_ends(fastq).reshape(-1, 4).T.copy()
    return Lines(text, name_ends + 1, base_ends), Lines(text, plus_ends + 1, quality_ends)
