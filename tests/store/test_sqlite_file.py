"""What is particular to a store in one file: its size, its faults, and what is left after deleting."""

import json
import os
import random
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from spanlab.model import Batch, LogRecord, Score, StoreError
from spanlab.store import open_store
from spanlab.store.compression import decompress
from spanlab.store.selection import EVERYTHING
from spanlab.store.sqlite import deleting, schema
from tests.support import faults
from tests.support.spans import EPOCH_NS, agent, llm, span_id, trace_id

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions, fork or resource limits")


@pytest.fixture
def path(project):
    return project / ".spanlab" / "spans.db"


def sql(path, query):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(query).fetchall()


def everything_on_disk(path):
    packed = sql(path, "SELECT data FROM blocks UNION ALL SELECT data FROM pieces")
    return b"".join([*(file.read_bytes() for file in path.parent.iterdir()), *(decompress(data) for (data,) in packed)])


def conversation(turns):
    chance, history = random.Random(0), []
    for turn in range(turns):
        history.append({"role": "user", "parts": [{"type": "text", "content": chance.randbytes(500).hex()}]})
        yield llm(f"turn {turn}", trace=turn, at=turn * 1000, attributes={"gen_ai.input.messages": json.dumps(history)})


def test_reading_makes_no_file(path):
    assert (open_store().count(), open_store().clear(), path.parent.exists()) == (0, 0, False)


@posix
def test_the_store_is_private_and_ignored_by_git(path):
    open_store().add(Batch([llm("a")]))
    assert (path.parent.stat().st_mode & 0o777, path.stat().st_mode & 0o777) == (0o700, 0o600)
    assert (path.parent / ".gitignore").read_text() == "*\n"


@pytest.mark.parametrize("at_once", [1, 200])
def test_a_growing_history_is_stored_about_once(path, at_once):
    turns = list(conversation(200))
    with open_store() as store:
        for start in range(0, 200, at_once):
            store.add(Batch(turns[start : start + at_once]))
        assert [raw for batch in store.iter_batches(EVERYTHING) for raw in batch.spans] == turns
    assert sum(len(raw.attributes["gen_ai.input.messages"]) for raw in turns) > 20_000_000
    assert path.stat().st_size < 1_000_000


def test_the_documented_views(path):
    with open_store() as store:
        store.add(Batch([agent("run"), llm("a", parent="run", at=5, attributes={"spanlab.tags": ["x", "y"]})]))
        store.save_scores([Score("tone", 0.5, True, reason="fine")])
    columns = "trace_id, span_id, parent_id, start, duration_ms, status, model, input_tokens, cost_usd, tags"
    assert sql(path, f"SELECT {columns} FROM spans WHERE kind = 'llm' AND duplicate_of IS NULL") == [
        (
            trace_id("t"),
            span_id("a"),
            span_id("run"),
            "2027-01-01T00:00:00.005Z",
            100,
            "ok",
            "gpt-4o-mini",
            10,
            4.5e-06,
            "x,y",
        )
    ]
    assert sql(path, "SELECT name, value, passed, reason FROM scores") == [("tone", 0.5, 1, "fine")]


@pytest.mark.parametrize("how", ["prune", "clear"])
def test_deleting_leaves_no_text_and_gives_the_space_back(path, how):
    secret = [replace(raw, name="zebrafish") for raw in conversation(60)]
    secret.append(llm("long", "zebrafish " * 2000, "zebrafish", error="zebrafish", by="zebrafish"))
    log = LogRecord(secret[0].trace_id, secret[0].span_id, EPOCH_NS, "gen_ai.user.message", {"content": "zebrafish"})
    with open_store() as store:
        store.add(Batch([*secret[:30], llm("kept", "giraffe " * 2000, trace="new", at=10**9), *secret[30:]]))
        store.add(Batch([], [log]))
    before = path.stat().st_size
    with open_store() as store:
        assert (store.prune("2027-01-02") if how == "prune" else store.clear() - 1) == len(secret)
        assert b"ebrafish" not in everything_on_disk(path)
        assert path.stat().st_size < before * 0.7
        store.add(Batch([llm("later", "giraffe", trace="later")]))
        assert len(store.spans(search="giraffe")) == (2 if how == "prune" else 1)


def test_a_trace_that_grows_during_a_prune_stays_whole(path, monkeypatch):
    store, other, find_old = open_store(path), open_store(path), deleting.find_old
    store.add(Batch([llm("a", "zebrafish", trace="gone"), llm("b", "okapi")]))

    def find_and_then_add(*arguments):
        find_old(*arguments)
        other.add(Batch([llm("c", "quokka", at=1)]))

    with monkeypatch.context() as patch:
        patch.setattr(deleting, "find_old", find_and_then_add)
        assert store.prune("2027-01-02") == 1
    assert [store.count(search=word) for word in ("zebrafish", "okapi", "quokka")] == [0, 1, 1]
    assert (store.prune("2027-01-02"), b"quokka" in path.read_bytes()) == (2, False)


def test_threads_share_one_store(path):
    with open_store() as store, ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: (store.add(faults.batch(str(n))), store.traces(limit=2)), range(40)))
        assert (store.count(), store.metrics().model_calls) == (800, 240)


def test_killed_writers_lose_nothing_that_was_acknowledged(path):
    outcome = faults.kill_writers(path, writers=4, kills=6)
    assert (outcome.lost, outcome.torn, outcome.errors, outcome.integrity, outcome.totals_agree) == (
        0,
        0,
        [],
        "ok",
        True,
    )
    assert outcome.acknowledged >= 6


def test_a_store_that_was_deleted_under_a_writer_is_made_again(path):
    with open_store() as store:
        store.add(Batch([llm("a")]))
        for file in path.parent.iterdir():
            file.unlink()
        store.add(Batch([llm("b")]))
    assert [span.span_id for span in open_store().spans()] == [span_id("b")]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(b"not a database " * 100), "damaged, or not a spanlab store"),
        (lambda path: sql(path, "PRAGMA user_version = 99"), "written by a newer spanlab"),
        (lambda path: (path.unlink(), sql(path, "CREATE TABLE spans (x)")), "another program's SQLite database"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_and_left_as_it_is(path, cli, spoil, message):
    with open_store() as store:
        store.add(Batch([llm("a")]))
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=message):
        open_store().add(Batch([llm("b")]))
    for words in (["spans"], ["clear", "--yes"]):
        result = cli(*words)
        assert (result.exit_code, result.stderr.count("\n"), message in result.stderr) == (1, 1, True)
    assert path.read_bytes() == before


def python(source):
    return subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=False, cwd=faults.ROOT)


def test_a_migration_that_is_killed_halfway_changes_nothing(path, monkeypatch):
    with open_store() as store:
        store.add(Batch([llm("a")]))
    second = "ALTER TABLE hourly ADD COLUMN extra; DELETE FROM span_rows WHERE {}"
    died = python(f"""
import os, sqlite3
from spanlab.store.sqlite import schema
schema.MIGRATIONS.append({second.format("1; SELECT die()")!r})
db = sqlite3.connect({str(path)!r}, isolation_level=None)
db.create_function("die", 0, lambda: os._exit(9))
schema.migrate(db, "")
""")
    assert (died.returncode, sql(path, "PRAGMA user_version"), len(open_store().spans())) == (9, [(1,)], 1)
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, second.format("0")])
    assert (len(open_store().spans()), sql(path, "PRAGMA user_version")) == (1, [(2,)])


@posix
def test_a_write_that_finds_no_room_harms_nothing(path):
    with open_store() as store:
        store.add(Batch([llm("a")]))
    failed = python(f"""
import os, resource
from spanlab.model import Batch, StoreError
from spanlab.store import open_store
from tests.support.spans import llm
resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))
try:
    open_store({str(path)!r}).add(Batch([llm("big", os.urandom(2_000_000).hex())]))
except StoreError as error:
    print(error)
""")
    assert (failed.stdout.startswith(f"Cannot write to the store {path}"), failed.stdout.count("\n")) == (True, 1)
    assert (open_store().count(), sql(path, "PRAGMA integrity_check")) == (1, [("ok",)])


@posix
def test_a_forked_child_keeps_writing_after_its_parent_has_closed(path):
    done = python(f"""
import os
from spanlab.model import Batch
from spanlab.store import open_store
from tests.support.spans import llm
store = open_store({str(path)!r})
store.add(Batch([llm("parent")]))
child_wrote, parent_closed = os.pipe(), os.pipe()
if not os.fork():
    store.add(Batch([llm("child")]))
    os.write(child_wrote[1], b".")
    os.read(parent_closed[0], 1)
    store.add(Batch([llm("child, later")]))
    os._exit(0)
os.read(child_wrote[0], 1)
store.close()
os.write(parent_closed[1], b".")
os.wait()
""")
    assert (done.stderr, open_store().count()) == ("", 3)
