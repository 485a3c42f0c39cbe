"""Bodies that were heard on the wire, before the HTTP client undid their Content-Encoding."""

from contextlib import suppress
from time import time_ns

LARGEST_BODY = 128 << 20
"""Bytes of one request or reply that are kept to be read."""


class Heard:
    """A reply's chunks as they arrive. Past the limit no more are kept, though they still reach the caller."""

    __slots__ = ("_chunks", "_encoding", "first_ns", "last_ns", "size")

    def __init__(self, encoding: str | None = None) -> None:
        self._encoding = encoding
        self._chunks: list[bytes] = []
        self.size = 0
        self.first_ns: int | None = None
        self.last_ns = time_ns()

    def add(self, chunk: bytes) -> None:
        self.last_ns = time_ns()
        if self.first_ns is None:
            self.first_ns = self.last_ns
        if self.size <= LARGEST_BODY:
            self.size += len(chunk)
            self._chunks.append(chunk)

    def take(self) -> bytes:
        """The decoded body. It is not kept, because a closed response may stay alive for long."""
        chunks, self._chunks = self._chunks, []
        return decoded(b"".join(chunks), self._encoding)


def decoded(body: bytes, encoding: str | None) -> bytes:
    """As much as can be decoded, since a compressed stream that was cut has no valid ending."""
    if not encoding:
        return body
    import httpx2

    plain = bytearray()
    with suppress(httpx2.DecodingError):
        for piece in httpx2.Response(200, headers={"content-encoding": encoding}, content=iter([body])).iter_bytes():
            plain += piece
            if len(plain) > LARGEST_BODY:
                break
    return bytes(plain)
