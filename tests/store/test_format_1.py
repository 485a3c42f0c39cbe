"""A store as the first release wrote it: a run of the demo, and some odd spans. Every later release must open it."""

import lzma
import math
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from spanlab.model import Batch
from spanlab.store import open_store
from tests.support.spans import llm, span_id


@pytest.fixture
def store(project, monkeypatch):
    (project / "old.db").write_bytes(
        lzma.decompress((Path(__file__).parent.parent / "data/store-1.db.xz").read_bytes())
    )
    monkeypatch.setenv("SPANLAB_STORE", str(project / "old.db"))
    with open_store() as opened:
        yield opened


def test_its_spans_are_whole_and_more_can_be_added(store):
    totals = store.metrics()
    assert (totals.spans, totals.traces, totals.model_calls, totals.input_tokens) == (311, 38, 98, 26509)
    assert sum(len(trace.spans) for trace in store.iter_traces(judges=True)) == 311
    assert store.span(span_id("odd values")).attributes == {
        "bytes": b"\x00\xff",
        "nested": {"a": [1, 2.5, None, True]},
        "inf": math.inf,
        "long": '[{"role": "user", "content": "' + "word " * 4000 + '"}]',
    }
    assert [span.input for span in store.spans(search="tromsø")] == ["Where is Tromsø?"]
    store.add(Batch([llm("third", at=3, ms=90, parent="a inner", by="sdk")]))
    assert (store.count(), store.metrics().model_calls) == (312, 98)


def test_its_results_are_whole_and_can_be_shown(store, cli):
    runs = [(run.kind, len(store.scores(run_id=run.run_id)), len(store.attempts(run.run_id))) for run in store.runs()]
    assert runs == [("score", 3, 0), ("compare", 48, 24), ("score", 48, 0)]
    assert (len(store.scores(source="human")), store.cache_size()) == (1, 36)
    assert [cli("evals", run.run_id).exit_code for run in store.runs()] == [0, 0, 0]


def test_once_opened_it_has_the_tables_of_a_new_store(store, project):
    """Fails when a released migration is edited, where a new one should have been added."""

    def tables(opened):
        opened.add(Batch([llm("new")]))
        with closing(sqlite3.connect(opened.location)) as db:
            return {name: (sql or "").split() for name, sql in db.execute("SELECT name, sql FROM sqlite_master")}

    assert tables(store) == tables(open_store(project / "new.db"))
