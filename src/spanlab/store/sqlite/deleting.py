"""Removing traces so that none of their text is left in the file, the search index included."""

import sqlite3
from collections.abc import Collection

from spanlab.model import StoreError
from spanlab.store.sqlite import tallies
from spanlab.store.sqlite.blocks import BlockWriter

_OLD_TRACES = "SELECT id FROM old_traces"
_OLD_SPANS = f"SELECT id FROM span_rows WHERE trace IN ({_OLD_TRACES})"
_SCRATCH = "old_traces", "old_words", "indexed_words"


def delete_traces(db: sqlite3.Connection, ended_before_ns: int | None) -> int:
    """All of them, or those that `find_old` noted for that time."""
    if ended_before_ns is None:
        deleted: int = db.execute("SELECT count(*) FROM span_rows").fetchone()[0]
        for table in ("span_rows", "trace_rows", "log_rows", "hourly"):
            db.execute(f"DELETE FROM {table}")
        db.execute("INSERT INTO search (search) VALUES ('delete-all')")
    else:
        deleted = _delete_old(db, ended_before_ns)
    db.execute("DELETE FROM sources WHERE id > 0 AND NOT EXISTS (SELECT 1 FROM span_rows WHERE source = sources.id)")
    log_ids = {record_id for (record_id,) in db.execute("SELECT id FROM log_rows")}

    def still_there(start: int, stop: int) -> Collection[int]:
        spans = db.execute("SELECT id FROM span_rows WHERE id >= ? AND id < ?", (start, stop))
        return {record_id for (record_id,) in spans} | log_ids.intersection(range(start, stop))

    BlockWriter(db).keep_only(still_there)
    return deleted


def find_old(db: sqlite3.Connection, before_ns: int) -> None:
    """Note the traces that ended before a time, with their words. This is most of the work, and needs no lock."""
    for table in _SCRATCH:
        db.execute(f"DROP TABLE IF EXISTS temp.{table}")
    db.execute("BEGIN")
    with db:
        db.execute("CREATE TEMP TABLE old_traces AS SELECT id, revision FROM trace_rows WHERE end_ns < ?", (before_ns,))
        # The index keeps no text, and deleting from it takes the very words that were put in: read them back from it.
        db.execute("CREATE VIRTUAL TABLE temp.indexed_words USING fts5vocab (main, search, instance)")
        db.execute(
            f"""CREATE TEMP TABLE old_words AS SELECT doc, group_concat(term, ' ') AS words FROM indexed_words
            WHERE +doc IN ({_OLD_SPANS}) GROUP BY doc"""
        )


def _delete_old(db: sqlite3.Connection, before_ns: int) -> int:
    # A trace that has changed since `find_old` has other words, and stays until the next time.
    db.execute(
        "DELETE FROM old_traces WHERE revision IS NOT (SELECT revision FROM trace_rows WHERE id = old_traces.id)"
    )
    db.execute(
        f"""INSERT INTO search (search, rowid, words)
        SELECT 'delete', doc, words FROM old_words WHERE doc IN ({_OLD_SPANS}) ORDER BY doc"""
    )
    db.execute("INSERT INTO search (search) VALUES ('optimize')")
    tallies.tally(db, f"s.id IN ({_OLD_SPANS})", 0, -1, 0)
    db.execute("DELETE FROM hourly WHERE spans = 0")
    db.execute(
        f"""DELETE FROM log_rows WHERE ifnull(
            (SELECT id IN ({_OLD_TRACES}) FROM trace_rows WHERE trace_id = log_rows.trace_id), time_ns < ?)""",
        (before_ns,),
    )
    deleted = db.execute(f"DELETE FROM span_rows WHERE id IN ({_OLD_SPANS})").rowcount
    db.execute(f"DELETE FROM trace_rows WHERE id IN ({_OLD_TRACES})")
    for table in _SCRATCH:
        db.execute(f"DROP TABLE temp.{table}")
    return deleted


def give_back_space(db: sqlite3.Connection) -> None:
    """Rewrites the file and empties the log, since deleted text lingers in the free pages of both."""
    db.execute("VACUUM")
    if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise StoreError("The spans are deleted, but a program that is reading the store keeps their text on disk.")
