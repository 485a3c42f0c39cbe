"""Removing traces so that none of their text is left in the file, the search index included."""

import sqlite3
from collections.abc import Collection

from spanlab.model import StoreError
from spanlab.store.sqlite import tallies
from spanlab.store.sqlite.blocks import BlockWriter

_OLD_SPANS = "SELECT id FROM span_rows WHERE trace IN (SELECT id FROM trace_rows WHERE end_ns < :ids)"


def delete_traces(db: sqlite3.Connection, ended_before_ns: int | None) -> int:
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


def _delete_old(db: sqlite3.Connection, before_ns: int) -> int:
    cutoff = {"ids": before_ns}
    # The index keeps no text, and deleting from it takes the very words that were put in: read them back from it.
    db.execute("CREATE VIRTUAL TABLE temp.indexed_words USING fts5vocab (main, search, instance)")
    db.execute(
        f"""CREATE TEMP TABLE old_words AS SELECT doc, group_concat(term, ' ') AS words FROM indexed_words
        WHERE +doc IN ({_OLD_SPANS}) GROUP BY doc""",
        cutoff,
    )
    db.execute("INSERT INTO search (search, rowid, words) SELECT 'delete', doc, words FROM old_words ORDER BY doc")
    db.execute("INSERT INTO search (search) VALUES ('optimize')")
    db.execute("DROP TABLE old_words")
    db.execute("DROP TABLE indexed_words")

    tallies.tally(db, f"s.id IN ({_OLD_SPANS})", before_ns, -1, 0)
    db.execute("DELETE FROM hourly WHERE spans = 0")
    db.execute(
        """DELETE FROM log_rows
        WHERE ifnull((SELECT end_ns FROM trace_rows WHERE trace_id = log_rows.trace_id), time_ns) < :ids""",
        cutoff,
    )
    deleted = db.execute(f"DELETE FROM span_rows WHERE id IN ({_OLD_SPANS})", cutoff).rowcount
    db.execute("DELETE FROM trace_rows WHERE end_ns < :ids", cutoff)
    return deleted


def give_back_space(db: sqlite3.Connection) -> None:
    """Rewrites the file and empties the log, since deleted text lingers in the free pages of both."""
    db.execute("VACUUM")
    if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise StoreError("The spans are deleted, but a program that is reading the store keeps their text on disk.")
