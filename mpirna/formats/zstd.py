"""Zstandard, which joined the standard library in Python 3.14."""

import sys

if sys.version_info >= (3, 14):
    from compression.zstd import ZstdError, compress, decompress
else:
    from backports.zstd import ZstdError, compress, decompress

__all__ = ["ZstdError", "decompress", "squeeze"]


def squeeze(data: bytes) -> bytes:
    """Compress for scratch, where speed counts for more than size."""
    return compress(data, level=1)
