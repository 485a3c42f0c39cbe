import sqlite3
import threading
from contextlib import closing

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import spanlab
from spanlab.exporters import JSONLExporter
from spanlab.model import UsageError
from spanlab.model.printing import printable
from spanlab.sdk import reset
from spanlab.sdk.delivery import lanes
from spanlab.sdk.delivery.losses import recent_losses
from spanlab.sdk.provider import CurrentProvider
from spanlab.store.sqlite import connection
from tests.support.provider import Provider

KEY = "sk-proj-" + "Zx9Kq2Lm8Nv4Bt7Rw1Yc5Hd3"


@spanlab.tool
def echo(text):
    return text


class Hung(InMemorySpanExporter):
    def __init__(self):
        super().__init__()
        self.release = threading.Event()

    def export(self, spans):
        self.release.wait(60)
        return super().export(spans)


def stored(location=None):
    with spanlab.open_store(location) as store:
        return store.spans(order="start")


def test_instrumenting_twice_records_each_call_once(project):
    memory = InMemorySpanExporter()
    spanlab.instrument(exporters=[memory])
    spanlab.instrument(exporters=[memory])
    with Provider("Hello") as provider:
        spanlab.wrap(provider.openai()).chat.completions.create(model="m", messages=[{"role": "user", "content": KEY}])
    assert spanlab.flush()
    assert [(s.kind, s.input, s.output) for s in stored(project / ".spanlab/spans.db")] == [
        ("llm", "[REDACTED:api-key]", "Hello")
    ]
    assert [KEY in span.to_json() for span in memory.get_finished_spans()] == [False]


def test_a_threads_model_call_keeps_its_parent_though_its_span_is_written_later():
    spanlab.instrument()
    with Provider("Hello") as provider, spanlab.trace("run"):
        asked = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
        (thread := threading.Thread(target=provider.openai().chat.completions.create, kwargs=asked)).start()
        thread.join()
    assert spanlab.flush()
    run, call = stored()
    assert (call.trace_id, call.parent_id) == (run.trace_id, run.span_id)


def test_a_later_call_moves_the_store_and_keeps_what_is_hidden():
    spanlab.instrument("a.db", redact=[r"\d{4}"])
    echo("a 1234")
    spanlab.instrument("b.db")
    echo("b 1234")
    spanlab.instrument(capture_content=False)
    echo("c")
    spanlab.instrument()
    echo("d")
    spanlab.flush()
    assert [span.output for span in stored("a.db")] == ["a [REDACTED:custom]"]
    assert [span.output for span in stored("b.db")] == ["b [REDACTED:custom]", None, None]


def test_a_programs_own_exporter_is_given_no_secret_by_our_decorators():
    provider, theirs = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(theirs))
    spanlab.instrument(tracer_provider=provider)
    echo({"password": "x"})
    provider.get_tracer("app").start_span(f"GET {KEY}").end()
    assert provider.force_flush()
    assert theirs.get_finished_spans()[0].attributes["gen_ai.tool.call.result"] == '{"password":"[REDACTED:password]"}'
    assert [span.name for span in stored()] == ["execute_tool echo", "GET [REDACTED:api-key]"]


def test_the_configuration_applies_and_a_broken_one_hides_content(project, caplog):
    (project / "spanlab.toml").write_text('store = "c.db"\nredact = ["Oslo"]')
    spanlab.instrument()
    echo("in Oslo")
    reset()
    assert [span.output for span in stored("c.db")] == ["in [REDACTED:custom]"]

    (project / "spanlab.toml").write_text('redact = ["Oslo"')
    spanlab.instrument()
    echo("in Oslo")
    reset()
    (project / "spanlab.toml").unlink()
    assert [span.output for span in stored()] == [None]
    assert ["without their content" in message for message in caplog.messages] == [True]


def test_a_hung_exporter_starves_no_other_and_its_losses_are_counted(monkeypatch, caplog, project):
    monkeypatch.setattr(lanes, "REMOTE_PATIENCE", 0.05)
    monkeypatch.setattr(lanes, "MAX_BACKLOG", 4_000_000)
    (project / ".spanlab").mkdir()
    provider, hung = TracerProvider(), Hung()
    spanlab.attach(provider, hung, JSONLExporter("out.jsonl"))
    for n in range(6000):
        echo(n)
    assert not spanlab.flush(timeout=0.2)
    provider.shutdown()
    hung.release.set()
    assert len(spanlab.read_spans("out.jsonl")) == 6000
    assert recent_losses()[-1].endswith("6,000 spans did not reach Hung: it could not keep up and it hung.")
    assert caplog.messages[-1] == "spanlab: 6,000 spans did not reach Hung: it could not keep up and it hung."


def test_spans_wait_for_a_store_that_is_held_for_long(monkeypatch, caplog, project):
    monkeypatch.setattr(connection, "BUSY_SECONDS", 0.01)
    store = spanlab.open_store(project / "held.db")
    store.cache({"k": 1})
    spanlab.instrument(store=store.location)
    with closing(sqlite3.connect(store.location)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        spanlab.tool(len)("x")
        for _ in range(600):
            if "spans are waiting" in caplog.text or spanlab.flush(0.05):
                break
    assert ("spans are waiting" in caplog.text, spanlab.flush(), store.count()) == (True, True, 1)


def test_a_provider_that_cannot_be_hashed_is_joined():
    class Unhashable(TracerProvider):
        __hash__ = None

    spanlab.instrument(tracer_provider=Unhashable())
    echo("a")
    CurrentProvider().get_tracer("instrumentor").start_span("theirs").end()
    assert (spanlab.flush(), [span.step for span in stored()]) == (True, ["echo", "theirs"])


def test_flush_is_false_once_after_a_failure(caplog):
    class Broken(InMemorySpanExporter):
        def export(self, spans):
            raise RuntimeError("no\x1b[2J")

    spanlab.attach(TracerProvider(), Broken())
    for _ in range(2):
        echo("a")
        assert (spanlab.flush(), spanlab.flush()) == (False, True)
    assert caplog.messages == [printable("spanlab: spans are not being recorded by Broken. RuntimeError: no\x1b[2J")]
    assert "\x1b" not in caplog.messages[0]


def test_wrong_arguments_are_named():
    with pytest.raises(UsageError, match="is not a SpanExporter"):
        spanlab.instrument(exporters=[JSONLExporter])
    with pytest.raises(UsageError, match="takes no span processors"):
        spanlab.attach(JSONLExporter("a.jsonl"))
