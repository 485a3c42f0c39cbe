"""Raw records, compressed together in blocks, with long text kept once as pieces.

A record's id is its place in one long list of lines, and a block is a stretch of that list. Spans that trickle
in make small blocks, which are merged once there are enough of them to compress well.
"""

import re
import sqlite3
from collections.abc import Callable, Collection, Iterable, Sequence

from spanlab.model import StoreError
from spanlab.store.compression import compress, decompress

FULL_BYTES = 192 * 1024
_MOST_LOOSE = 96
_CACHED_BYTES = 16 * 2**20
_PIECE_NUMBERS = re.compile(rb'\{"p":\[([\d,]+)\],"t"')


class BlockWriter:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._kept: dict[str, int] = {}
        last = db.execute("SELECT first_id + count, newest_ns FROM blocks ORDER BY first_id DESC LIMIT 1").fetchone()
        self.next_id: int = last[0] if last else 1
        self._newest_ns: int = last[1] if last else 0

    def keep(self, text: str) -> int:
        if text not in self._kept:
            from hashlib import sha256

            data = text.encode()
            digest = sha256(data).digest()[:16]
            found = self._db.execute("SELECT id FROM pieces WHERE digest = ?", (digest,)).fetchone()
            insert = "INSERT INTO pieces (digest, data) VALUES (?, ?) RETURNING id"
            self._kept[text] = (found or self._db.execute(insert, (digest, compress(data))).fetchall()[0])[0]
        return self._kept[text]

    def append(self, lines: Iterable[bytes], newest_ns: int) -> None:
        """The lines get the ids from `next_id` on. `newest_ns` is the latest start among them."""
        self._newest_ns = max(self._newest_ns, newest_ns)
        pending: list[bytes] = []
        size = 0
        for line in lines:
            pending.append(line)
            size += len(line)
            if size >= 2 * FULL_BYTES:
                self._write(self.next_id, len(pending), b"\n".join(pending))
                pending, size = [], 0
        if pending:
            self._write(self.next_id, len(pending), b"\n".join(pending))
        self._merge_tail()

    def _write(self, first_id: int, count: int, lines: bytes) -> None:
        row = first_id, count, len(lines), self._newest_ns, compress(lines)
        self._db.execute("INSERT INTO blocks VALUES (?, ?, ?, ?, ?)", row)
        self.next_id = first_id + count

    def _merge_tail(self) -> None:
        first_id, size, loose = self.next_id, 0, 0
        for block_id, block_size in self._db.execute("SELECT first_id, size FROM blocks ORDER BY first_id DESC"):
            if block_size >= FULL_BYTES or size >= FULL_BYTES:
                break
            first_id, size, loose = block_id, size + block_size, loose + 1
        if loose > 1 and (size >= FULL_BYTES or loose >= _MOST_LOOSE):
            tail = self._db.execute("SELECT data FROM blocks WHERE first_id >= ? ORDER BY first_id", (first_id,))
            lines = b"\n".join([decompress(data) for (data,) in tail])
            self._db.execute("DELETE FROM blocks WHERE first_id >= ?", (first_id,))
            self._write(first_id, self.next_id - first_id, lines)

    def keep_only(self, is_kept: Callable[[int, int], Collection[int]]) -> None:
        """Blank every other line, and drop the pieces that no line needs. `is_kept` gives the ids in a range."""
        needed: set[int] = set()
        for first_id, count in self._db.execute("SELECT first_id, count FROM blocks").fetchall():
            kept = is_kept(first_id, first_id + count)
            if not kept and first_id + count < self.next_id:  # the last block stays, so that no id is used twice
                self._db.execute("DELETE FROM blocks WHERE first_id = ?", (first_id,))
                continue
            text = decompress(self._db.execute("SELECT data FROM blocks WHERE first_id = ?", (first_id,)).fetchone()[0])
            if len(kept) < count:
                text = b"\n".join(line * (id_ in kept) for id_, line in enumerate(text.split(b"\n"), first_id))
                # A block that has shrunk still counts as full: merging needs the ids before it to be unbroken.
                update = "UPDATE blocks SET data = ?, size = max(size, ?) WHERE first_id = ?"
                self._db.execute(update, (compress(text), FULL_BYTES, first_id))
            else:
                self._db.execute("UPDATE blocks SET size = max(size, ?) WHERE first_id = ?", (FULL_BYTES, first_id))
            needed.update(int(number) for numbers in _PIECE_NUMBERS.findall(text) for number in numbers.split(b","))
        unused = [row for row in self._db.execute("SELECT id FROM pieces") if row[0] not in needed]
        self._db.executemany("DELETE FROM pieces WHERE id = ?", unused)


def read_lines(db: sqlite3.Connection, ids: Iterable[int]) -> dict[int, bytes]:
    found: dict[int, bytes] = {}
    first_id = 0
    lines: Sequence[bytes] = ()
    for record_id in sorted(ids):
        if record_id >= first_id + len(lines):
            query = "SELECT first_id, data FROM blocks WHERE first_id <= ? ORDER BY first_id DESC LIMIT 1"
            first_id, data = db.execute(query, (record_id,)).fetchone()
            lines = decompress(data).split(b"\n")
        found[record_id] = lines[record_id - first_id]
    return found


def newest_before(db: sqlite3.Connection, record_id: int) -> int:
    """No span with a lower id starts later than this."""
    query = "SELECT newest_ns FROM blocks WHERE first_id < ? ORDER BY first_id DESC LIMIT 1"
    return int((db.execute(query, (record_id,)).fetchone() or (-1,))[0])


class PieceReader:
    """Reads a piece when a span needs it, and remembers a bounded amount, since the next span often needs it too."""

    def __init__(self, query: Callable[[str, tuple[int]], Iterable[tuple[bytes]]]) -> None:
        self._query = query
        self._texts: dict[int, str] = {}
        self._size = 0

    def __call__(self, number: int) -> str:
        if (text := self._texts.get(number)) is None:
            found = list(self._query("SELECT data FROM pieces WHERE id = ?", (number,)))
            if not found:
                raise StoreError("Spans were deleted from the store while they were being read. Try again.")
            if self._size > _CACHED_BYTES:
                self._texts, self._size = {}, 0
            text = self._texts[number] = decompress(found[0][0]).decode()
            self._size += len(text)
        return text
