"""Bodies that were heard on the wire, before the HTTP client undid their Content-Encoding."""

from contextlib import suppress
from time import time_ns

LARGEST_BODY = 128 << 20
"""Bytes of one request or reply that are kept to be read."""


class Heard:
    """A reply's chunks as they arrive. Past the limit no more are kept, though they still reach the caller."""

    __slots__ = ("_counted", "_encoding", "chunks", "first_ns", "last_ns", "size")

    def __init__(self, encoding: str | None = None) -> None:
        self._encoding = encoding
        self.chunks: list[bytes] = []
        self.size = self._counted = 0
        self.first_ns: int | None = None
        self.last_ns = time_ns()

    def add(self, chunk: bytes) -> None:
        self.chunks.append(chunk)
        self.take_stock()

    def take_stock(self) -> None:
        """Notes the time and applies the limit. A reader in a hurry appends to `chunks` and calls this now and then."""
        self.last_ns = time_ns()
        self.first_ns = self.first_ns or self.last_ns
        if self.size > LARGEST_BODY:
            del self.chunks[self._counted :]
        self.size += sum(map(len, self.chunks[self._counted :]))
        self._counted = len(self.chunks)

    def take(self) -> bytes:
        """The decoded body. It is not kept, because a closed response may stay alive for long."""
        body = b"".join(self.chunks)
        self.chunks.clear()
        return decoded(body, self._encoding)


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
