import numpy as np
from numpy.typing import NDArray

from mpirna.formats.arrays import Bytes, Ints, Rows
from mpirna.formats.star.segment import Shape

BINS: int
LONGEST_PREFIX: int

def count_by_bin(text: Bytes, sequences: Ints, length: int) -> Ints: ...
def keys_in(text: Bytes, sequences: Ints, length: int, first_bin: int, bins: int, count: int) -> NDArray[np.uint64]: ...
def locate_all(
    keys: NDArray[np.uint64], text: Bytes, memory: Bytes, genome_at: int, shape: Shape, out: Rows
) -> None: ...
