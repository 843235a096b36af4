import numpy as np
from numpy.typing import NDArray

from mpirna.formats.arrays import Bytes, Ints

def count_errors(
    data: Bytes,
    starts: Ints,
    units: Ints,
    genome: Bytes,
    contig_starts: Ints,
    known: Bytes,
    counts: Ints,
    longest_read: int,
) -> None: ...
def rewrite_qualities(data: Bytes, starts: Ints, units: Ints, terms: NDArray[np.int8], longest_read: int) -> None: ...
