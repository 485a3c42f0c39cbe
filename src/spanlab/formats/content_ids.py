"""Ids for records that have none, which are the same each time that their file is read."""

import hashlib
import json
import sqlite3
from collections.abc import Callable

from spanlab.model import Json


class ContentIds:
    """Equal records in one file are separate calls, so each counts those before it.

    A record that no time or trace has placed is told from an equal one in another file by its file's mark.
    `mark` gives that, from the digest of the first such record.
    """

    def __init__(self, mark: Callable[[bytes], bytes]) -> None:
        self._find_mark = mark
        self._mark = b""
        self._seen: sqlite3.Connection | None = None

    def of(self, record: dict[str, Json], placed: bool) -> tuple[str, str]:
        if self._seen is None:
            # A database with no name is private, and moves to disk as it grows.
            self._seen = sqlite3.connect("", check_same_thread=False)
            self._seen.execute("PRAGMA cache_size = -32000")
            self._seen.execute("CREATE TABLE seen (digest BLOB PRIMARY KEY, times INTEGER) WITHOUT ROWID")
        digest = hashlib.blake2b(json.dumps(record, sort_keys=True).encode(), digest_size=16).digest()
        earlier = self._seen.execute("SELECT times FROM seen WHERE digest = ?", (digest,)).fetchone()
        times = earlier[0] + 1 if earlier else 1
        self._seen.execute("REPLACE INTO seen VALUES (?, ?)", (digest, times))
        if not (placed or self._mark):
            self._mark = self._find_mark(digest)
        both = hashlib.blake2b(digest + (b"" if placed else self._mark) + b"%d" % times, digest_size=24).hexdigest()
        return both[:32], both[32:]

    def close(self) -> None:
        if self._seen is not None:
            self._seen.close()
