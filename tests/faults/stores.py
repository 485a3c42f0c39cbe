"""Looking into a store's files from outside."""

import sqlite3
from contextlib import closing
from pathlib import Path

from spanlab.store.compression import decompress

_ZSTD = b"\x28\xb5\x2f\xfd"


def assert_sound(path):
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def contents(folder):
    """Each file's bytes. A database also gives its values with compression undone, and its index's whole words."""
    found = {}
    for path in filter(Path.is_file, sorted(Path(folder).rglob("*"))):
        found[str(path)] = path.read_bytes()
        if path.suffix == ".db":
            with closing(sqlite3.connect(path)) as db:
                db.execute("CREATE VIRTUAL TABLE temp.words USING fts5vocab (main, search, row)")
                tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'search'")
                for table in ["temp.words", *(name for (name,) in tables.fetchall())]:
                    values = (value for row in db.execute(f"SELECT * FROM {table}") for value in row)
                    found[f"{path}: {table}"] = b"\n".join(map(_plain, values))
    return found


def _plain(value):
    if not isinstance(value, bytes):
        return str(value).encode()
    return decompress(value) if value.startswith(_ZSTD) else value
