"""The tables. A released migration is never edited: a change is a new entry at the end of MIGRATIONS."""

import sqlite3

from spanlab.model import StoreError
from spanlab.store.totals import Sums

APPLICATION_ID = 0x53504C42  # "SPLB"
_SUMS = ", ".join(f"{name} INTEGER NOT NULL DEFAULT 0" for name in Sums._fields)

_FORMAT_1 = f"""
CREATE TABLE span_rows (
    id INTEGER PRIMARY KEY, trace INTEGER NOT NULL, span_id BLOB NOT NULL, parent_id BLOB,
    start_ns INTEGER NOT NULL, duration_ns INTEGER NOT NULL, revision INTEGER NOT NULL,
    kind TEXT NOT NULL, name TEXT NOT NULL, step TEXT NOT NULL, error TEXT, tags TEXT NOT NULL, conversation TEXT,
    from_judge INTEGER NOT NULL, paused INTEGER NOT NULL, top INTEGER NOT NULL, version INTEGER NOT NULL,
    source INTEGER, process INTEGER, call_id TEXT, begin_ns INTEGER, claim BLOB,
    model TEXT, response_model TEXT, input_tokens INTEGER, output_tokens INTEGER, cache_read_tokens INTEGER,
    cache_write_tokens INTEGER, reasoning_tokens INTEGER, cost INTEGER, unpriced INTEGER NOT NULL,
    duplicate_of TEXT, call_group TEXT, covered INTEGER NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX spans_by_id ON span_rows (trace, span_id);
CREATE INDEX spans_by_start ON span_rows (start_ns);
CREATE INDEX spans_by_source ON span_rows (source, begin_ns) WHERE source IS NOT NULL;
CREATE INDEX long_claims ON span_rows (source, begin_ns, start_ns + duration_ns)
    WHERE source > 0 AND start_ns + duration_ns - begin_ns > 9000000000;
CREATE INDEX calls_by_parent ON span_rows (trace, parent_id) WHERE kind IN ('llm', 'embedding');
CREATE INDEX spans_with_totals ON span_rows (trace, covered) WHERE source = 0;
CREATE INDEX silent_calls ON span_rows (trace)
    WHERE kind IN ('llm', 'embedding') AND coalesce(duplicate_of, error, input_tokens, output_tokens) IS NULL;
CREATE INDEX failed_spans ON span_rows (start_ns) WHERE error IS NOT NULL;
CREATE INDEX spans_by_conversation ON span_rows (conversation) WHERE conversation IS NOT NULL;

CREATE TABLE trace_rows (
    id INTEGER PRIMARY KEY, trace_id BLOB NOT NULL UNIQUE, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL,
    revision INTEGER NOT NULL, root INTEGER NOT NULL, root_rank BLOB NOT NULL, input TEXT, input_rank BLOB,
    conversation TEXT, paused INTEGER NOT NULL, from_judge INTEGER NOT NULL, {_SUMS}
);
CREATE INDEX traces_by_start ON trace_rows (start_ns);
CREATE INDEX traces_by_conversation ON trace_rows (conversation) WHERE conversation IS NOT NULL;

CREATE TABLE hourly (
    part INTEGER, hour INTEGER, kind TEXT, name TEXT, step TEXT, model TEXT, response_model TEXT, tags TEXT,
    from_judge INTEGER, {_SUMS}, PRIMARY KEY (part, hour, kind, name, step, model, response_model, tags, from_judge)
) WITHOUT ROWID;

CREATE TABLE sources (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
INSERT INTO sources VALUES (0, 'totals');

CREATE TABLE log_rows (
    trace_id BLOB, span_id BLOB, digest INTEGER, id INTEGER NOT NULL, time_ns INTEGER NOT NULL,
    PRIMARY KEY (trace_id, span_id, digest)
) WITHOUT ROWID;

CREATE TABLE blocks (
    first_id INTEGER PRIMARY KEY, count INTEGER NOT NULL, size INTEGER NOT NULL, newest_ns INTEGER NOT NULL,
    data BLOB NOT NULL
);
CREATE TABLE pieces (id INTEGER PRIMARY KEY AUTOINCREMENT, digest BLOB NOT NULL UNIQUE, data BLOB NOT NULL);
CREATE VIRTUAL TABLE search USING fts5 (words, content='', detail=none, columnsize=0, tokenize='ascii');
INSERT INTO search (search, rank) VALUES ('automerge', 8);

CREATE TABLE documents (
    shelf TEXT, key TEXT, time_ns INTEGER NOT NULL, body BLOB NOT NULL, PRIMARY KEY (shelf, key)
);
CREATE TABLE score_rows (
    created_ns INTEGER NOT NULL, digest INTEGER NOT NULL, run_id TEXT, name TEXT NOT NULL, source TEXT NOT NULL,
    trace_id TEXT, span_id TEXT, value REAL, passed INTEGER, failed_to_score INTEGER NOT NULL,
    skipped INTEGER NOT NULL, body BLOB NOT NULL, UNIQUE (created_ns, digest)
);
CREATE INDEX scores_by_run ON score_rows (run_id);
CREATE INDEX scores_by_trace ON score_rows (trace_id);
CREATE INDEX labels ON score_rows (name) WHERE source = 'human';

CREATE VIEW spans AS SELECT
    lower(hex(t.trace_id)) AS trace_id, lower(hex(span_id)) AS span_id,
    nullif(lower(hex(parent_id)), '') AS parent_id, name, step, kind,
    strftime('%Y-%m-%dT%H:%M:%fZ', s.start_ns / 1e9, 'unixepoch') AS start, s.start_ns,
    duration_ns / 1e6 AS duration_ms, CASE WHEN error IS NULL THEN 'ok' ELSE 'error' END AS status, error,
    model, response_model, s.input_tokens, s.output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens,
    s.cost / 1e9 AS cost_usd, nullif(replace(trim(tags, char(31)), char(31), ','), '') AS tags, s.conversation,
    duplicate_of, s.from_judge
FROM span_rows s JOIN trace_rows t ON t.id = s.trace;
CREATE VIEW scores AS SELECT
    run_id, name, source, trace_id, span_id, value, passed, skipped,
    json_extract(CAST(body AS TEXT), '$.reason') AS reason, json_extract(CAST(body AS TEXT), '$.error') AS error,
    strftime('%Y-%m-%dT%H:%M:%fZ', created_ns / 1e9, 'unixepoch') AS created
FROM score_rows
"""

MIGRATIONS: list[str] = [_FORMAT_1]


def migrate(db: sqlite3.Connection, location: str) -> None:
    """Bring a file to the current format in one transaction, so that a migration that is killed changes nothing."""
    if format_of(db, location) == len(MIGRATIONS):
        return
    db.execute("BEGIN IMMEDIATE")
    with db:
        for script in MIGRATIONS[format_of(db, location) :]:
            for statement in script.split(";"):
                db.execute(statement)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def format_of(db: sqlite3.Connection, location: str) -> int:
    application, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != APPLICATION_ID and tables:
        raise StoreError(f"{location} is another program's SQLite database, not a spanlab store. Name another file.")
    if version > len(MIGRATIONS):
        raise StoreError(
            f"{location} was written by a newer spanlab (format {version}; this one reads up to {len(MIGRATIONS)}). "
            "Upgrade spanlab to open it."
        )
    return int(version)
