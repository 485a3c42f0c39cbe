"""Holds the records of an oversized group until its end, since what describes them may be written after them."""

import marshal
import tempfile
from collections.abc import Iterable, Iterator
from compression import zstd


def deferred[Context, Piece](pieces: Iterable[tuple[Context, Piece]]) -> Iterator[tuple[Context, Piece]]:
    """The same pairs, once the last has been made. Contexts stay in memory, and pieces in a private, nameless file."""
    with tempfile.SpooledTemporaryFile(max_size=16 * 2**20) as file:
        held = [(context, file.write(zstd.compress(marshal.dumps(piece), 1))) for context, piece in pieces]  # type: ignore[arg-type]
        file.seek(0)
        for context, size in held:
            yield context, marshal.loads(zstd.decompress(file.read(size)))
