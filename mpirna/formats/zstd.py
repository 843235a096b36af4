"""Zstandard, which joined the standard library in Python 3.14."""

import sys

from mpirna.errors import LostWorkError

if sys.version_info >= (3, 14):
    from compression.zstd import CompressionParameter, ZstdError, compress, decompress
else:
    from backports.zstd import CompressionParameter, ZstdError, compress, decompress

__all__ = ["ZstdError", "decompress", "squeeze", "unsqueeze"]


def squeeze(data: bytes) -> bytes:
    """Compress for scratch, where speed counts for more than size, and add a checksum."""
    return compress(data, options={CompressionParameter.compression_level: 1, CompressionParameter.checksum_flag: 1})


def unsqueeze(data: bytes, source: object) -> bytes:
    try:
        return decompress(data)
    except ZstdError as error:
        raise LostWorkError(f"{source}: it is not as it was written") from error
