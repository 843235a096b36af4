import numpy as np
from numpy.typing import NDArray

from mpirna.formats.arrays import Bytes, Ints

INDEL: int

def differences(
    data: Bytes, offsets: Ints, sites: Ints, genome: Bytes, lowest_quality: int
) -> tuple[Ints, Ints, Ints]: ...
def name_hashes(data: Bytes, offsets: Ints) -> NDArray[np.uint64]: ...
