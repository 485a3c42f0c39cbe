"""Holds the records of an oversized group until its end, since what describes them may be written after them."""

import marshal
import sys
import tempfile
from collections.abc import Iterable, Iterator
from typing import TypeVar

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Context = TypeVar("Context")
Piece = TypeVar("Piece")


def deferred(pieces: Iterable[tuple[Context, Piece]]) -> Iterator[tuple[Context, Piece]]:
    """The same pairs, once the last has been made. Contexts stay in memory, and pieces in a private, nameless file."""
    with tempfile.SpooledTemporaryFile(max_size=16 * 2**20) as file:
        held = [(context, file.write(zstd.compress(marshal.dumps(piece), 1))) for context, piece in pieces]  # type: ignore[arg-type]
        file.seek(0)
        for context, size in held:
            yield context, marshal.loads(zstd.decompress(file.read(size)))
