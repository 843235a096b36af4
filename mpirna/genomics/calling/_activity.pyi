import numpy as np
from numpy.typing import NDArray

from mpirna.formats.arrays import Bytes, Ints

def pile_up(
    data: Bytes,
    offsets: Ints,
    sites: Ints,
    genome: Bytes,
    columns: Ints,
    weights: NDArray[np.float32],
    odds: NDArray[np.float32],
    depths: NDArray[np.int32],
) -> None: ...
