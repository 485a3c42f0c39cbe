"""Zstandard, which joined the standard library in Python 3.14."""

import sys
import threading

from spanlab.model import StoreError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_own = threading.local()


def compress(data: bytes) -> bytes:
    # Setting a compressor up takes longer than compressing a small block, so each thread keeps one.
    if not hasattr(_own, "compressor"):
        _own.compressor = zstd.ZstdCompressor(level=1)
    packed: bytes = _own.compressor.compress(data, zstd.ZstdCompressor.FLUSH_FRAME)
    return packed


def decompress(data: bytes) -> bytes:
    try:
        return zstd.decompress(data)
    except zstd.ZstdError as error:
        raise StoreError(f"The store holds a damaged block of spans: {error}.") from error
