import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import spanlab
from spanlab.sdk import reset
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


def test_a_bad_setting_stops_only_the_forwarding(monkeypatch, caplog):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "ftp://127.0.0.1")
    spanlab.instrument()
    login("a")
    assert (spanlab.flush(), count()) == (True, 1)
    assert ["OTEL_EXPORTER_OTLP_ENDPOINT must be a URL" in message for message in caplog.messages] == [True]
