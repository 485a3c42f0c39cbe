"""Bodies that were heard on the wire, before the HTTP client undid their Content-Encoding."""

from collections.abc import Mapping
from contextlib import suppress
from time import time_ns

LARGEST_BODY = 128 << 20
"""Bytes of one request or reply that are kept to be read."""


class Heard:
    """A reply's chunks as they arrive. Past the limit no more are kept, though they still reach the caller."""

    __slots__ = ("_counted", "_headers", "chunks", "first_ns", "last_ns", "size")

    def __init__(self, headers: Mapping[str, str] | None = None) -> None:
        self._headers = {} if headers is None else headers
        self.chunks: list[bytes] = []
        self.size = self._counted = 0
        self.first_ns: int | None = None
        self.last_ns = time_ns()

    def add(self, chunk: bytes) -> None:
        """Notes the time and applies the limit. Between such calls, a reader in a hurry may append to `chunks`."""
        self.chunks.append(chunk)
        self.last_ns = time_ns()
        self.first_ns = self.first_ns or self.last_ns
        if self.size > LARGEST_BODY:
            del self.chunks[self._counted :]
        self.size += sum(map(len, self.chunks[self._counted :]))
        self._counted = len(self.chunks)

    def take(self) -> bytes:
        """The decoded body. It is not kept, because a closed response may stay alive for long."""
        body = b"".join(self.chunks[: self._counted] if self.size > LARGEST_BODY else self.chunks)
        self.chunks.clear()
        self._counted = 0
        return decoded(body, self._headers.get("content-encoding"))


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
