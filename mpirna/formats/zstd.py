"""Zstandard, which joined the standard library in Python 3.14."""

import sys
from collections.abc import Callable
from contextlib import suppress

from mpirna.errors import LostWorkError

if sys.version_info >= (3, 14):
    from compression.zstd import CompressionParameter, ZstdCompressor, ZstdDecompressor, ZstdError, decompress
else:
    from backports.zstd import CompressionParameter, ZstdCompressor, ZstdDecompressor, ZstdError, decompress

__all__ = ["ZstdError", "compress", "compressor", "decompress", "decompress_checked"]


def compress(data: bytes) -> bytes:
    """Compress for scratch, where speed counts for more than size, and add a checksum."""
    return compressor()(data)


def compressor() -> Callable[[bytes], bytes]:
    """Return a function like `compress` for many small blocks. It sets up only once, and is for one thread."""
    compressor = ZstdCompressor(
        options={CompressionParameter.compression_level: 1, CompressionParameter.checksum_flag: 1}
    )
    return lambda data: compressor.compress(data, ZstdCompressor.FLUSH_FRAME)


def decompress_checked(data: bytes | memoryview, source: object) -> bytes:
    """Decompress exactly one whole frame. If it is damaged, raise a LostWorkError that names `source`."""
    reader = ZstdDecompressor()
    with suppress(ZstdError):
        plain = reader.decompress(data)
        if reader.eof and not reader.unused_data:
            return plain
    raise LostWorkError(f"{source}: it is not as it was written")
