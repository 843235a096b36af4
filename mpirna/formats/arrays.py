"""Names for the array types that kernels take and return, and arrays as bytes."""

from collections.abc import Mapping
from io import BytesIO

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Rows = NDArray[np.void]


def packed(arrays: Mapping[str, NDArray[np.integer]]) -> bytes:
    """Return the arrays as the bytes of an .npz file."""
    file = BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


def unpacked(content: bytes) -> Mapping[str, Ints]:
    """Return what `packed` was given. Each array is read when it is asked for."""
    arrays: Mapping[str, Ints] = np.load(BytesIO(content))
    return arrays
