"""Zstandard, as the store uses it."""

import threading
from compression import zstd

from spanlab.model import StoreError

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
