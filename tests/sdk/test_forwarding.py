import time

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import spanlab
from spanlab.exporters import spooling
from spanlab.exporters.spool import spools_beside
from spanlab.sdk import reset
from tests.support.collector import Collector
from tests.support.provider import Provider, Turn

TAKEN = Turn(body=b"", headers={"content-type": "application/x-protobuf"})


@spanlab.tool
def login(password): ...


@pytest.fixture
def collector(monkeypatch):
    with Provider(default=TAKEN) as server:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.root)
        yield server


def arguments(collector):
    received = ExportTraceServiceRequest.FromString(b"".join(request.body for request in collector.requests))
    spans = [span for source in received.resource_spans for scope in source.scope_spans for span in scope.spans]
    return [pair.value.string_value for span in spans for pair in span.attributes if pair.key.endswith("arguments")]


def count():
    with spanlab.open_store() as store:
        return store.count()


def test_the_standard_variables_forward_redacted_spans_beside_the_store(collector):
    spanlab.instrument()
    login("hunter2")
    assert spanlab.flush()
    assert (arguments(collector), count()) == (['{"password":"[REDACTED:password]"}'], 1)


def test_a_program_that_already_forwards_sends_each_span_once(collector):
    provider = TracerProvider()
    spanlab.instrument(tracer_provider=provider)
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
    login("hunter2")
    assert spanlab.flush()
    assert (len(arguments(collector)), count()) == (1, 1)


def test_spans_that_a_collector_could_not_take_go_with_a_later_run(collector):
    collector.default = Turn(status=503)
    spanlab.instrument()
    login("first")
    assert not spanlab.flush()
    reset()
    collector.default = TAKEN
    collector.requests.clear()
    spanlab.instrument()
    login("second")
    assert spanlab.flush()
    assert (len(arguments(collector)), count()) == (2, 2)


def test_an_official_exporter_gets_a_spool_which_can_be_discarded(project):
    def run(password):
        spanlab.attach(TracerProvider(), OTLPSpanExporter(collector.root, headers={"key": "a"}, timeout=0.5))
        login(password)
        flushed = spanlab.flush()
        reset()
        return flushed, [spool.waiting() for spool in spools_beside(str(project / ".spanlab/spans.db"))]

    with Provider(default=Turn(status=503)) as collector:
        assert run("discarded") == (False, [1])
        assert [spool.discard() for spool in spools_beside(str(project / ".spanlab/spans.db"))] == [1]
        assert run("first") == (False, [1])
        collector.default = TAKEN
        collector.requests.clear()
        assert run("second") == (True, [0])
    assert arguments(collector) == ['{"password":"[REDACTED:password]"}'] * 2


def test_a_batch_that_only_an_official_exporters_collector_objects_to_blocks_nothing(monkeypatch, caplog):
    monkeypatch.setattr(spooling, "back_off", lambda _: 0.01)
    with Collector(*[(400, {}, b""), None] * 3) as collector:
        spanlab.attach(TracerProvider(), OTLPSpanExporter(collector.url))
        for name in ("refused", "taken"):
            with spanlab.trace(name):
                pass
            deadline = time.monotonic() + 30
            while not spanlab.flush() and time.monotonic() < deadline:
                time.sleep(0.01)
    assert [span.name for span in collector.spans] == ["taken"]
    assert "spans were refused by the collector of OTLPSpanExporter, and are dropped." in caplog.text


def test_a_bad_setting_stops_only_the_forwarding(monkeypatch, caplog):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "ftp://127.0.0.1")
    spanlab.instrument()
    login("a")
    assert (spanlab.flush(), count()) == (True, 1)
    assert ["OTEL_EXPORTER_OTLP_ENDPOINT must be a URL" in message for message in caplog.messages] == [True]
