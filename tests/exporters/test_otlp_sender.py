from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from spanlab.exporters import otlp_sender, problems
from spanlab.exporters.otlp_sender import Sender
from spanlab.exporters.otlp_settings import destination
from spanlab.formats.signals import GRPC_SERVICES
from spanlab.model import Batch, ConfigError
from tests.support.collector import HANG, RESET, Collector
from tests.support.telemetry import log_of, numbered, read

SPANS = numbered(5)
PROTOBUF = {"content-type": "application/x-protobuf"}
PARTIAL = ExportTraceServiceResponse(partial_success={"rejected_spans": 2, "error_message": "too old"})


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(otlp_sender, "back_off", lambda _: 0)
    monkeypatch.setattr(otlp_sender, "sleep", asked.append)
    yield asked
    problems.forget_reports()


def send(url, batch=None, protocol=None):
    """The count and the explanation of each failure."""
    with closing(Sender(*(destination(s, url, protocol) for s in ("traces", "logs")), patience=60)) as sender:
        return [
            (failure.count, sender.explain(failure).split(": ", 1)[1]) for failure in sender.send(batch or Batch(SPANS))
        ]


@pytest.mark.parametrize("protocol", ["http/protobuf", "http/json"])
def test_spans_and_logs_arrive_with_the_standard_variables(protocol, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20a%3Db, team = red")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    with Collector() as collector:
        assert send(f"{collector.url}/base/", Batch(SPANS, [log_of(SPANS[0])]), protocol) == []
    assert (collector.spans, collector.logs) == (SPANS, [log_of(SPANS[0])])
    assert [(path, h["authorization"], h["team"], h["content-encoding"]) for path, h, _ in collector.requests] == [
        (f"/base/v1/{signal}", "Bearer a=b", "red", "gzip") for signal in ("traces", "logs")
    ]


def test_what_may_be_retried_is_and_retry_after_is_honoured(waits, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "900")
    with Collector(RESET, HANG, (502, {}, b""), (429, {"retry-after": "30"}, b"")) as collector:
        assert send(collector.url) == []
    assert (collector.spans, waits) == (SPANS, [0, 0, 0, 30])


@pytest.mark.parametrize(
    ("answer", "failure"),
    [
        ((200, PROTOBUF, PARTIAL.SerializeToString()), (2, "too old")),
        (
            (200, {"content-type": "text/html"}, b"<html>"),
            (5, "the answer is not OTLP, so this is not a collector's address"),
        ),
        ((302, {"location": "/login"}, b""), (5, "HTTP 302 Found")),
        ((400, PROTOBUF, Status(message="no").SerializeToString()), (5, "HTTP 400 Bad Request: no")),
        ((401, {"content-type": "text/plain"}, b"bad key hunter2hunter2!"), (5, "HTTP 401 Unauthorized: bad key ...!")),
        ((500, {}, b""), (5, "HTTP 500 Internal Server Error")),
    ],
)
def test_the_rest_is_counted_and_not_sent_again(answer, failure, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "key=hunter2hunter2")
    with Collector(answer) as collector:
        assert send(collector.url) == [failure]
    assert len(collector.requests) == 1


def test_a_smaller_limit_is_found_and_only_an_oversized_span_is_lost():
    small, large = numbered(40, size=1000), numbered(1, size=20_000, first=41)
    with Collector(max_bytes=10_000) as collector:
        assert [count for count, _ in send(collector.url, Batch(small + large))] == [1]
    assert collector.spans == small


@contextmanager
def grpc_collector(*script):
    """A server with gRPC's default limit of 4 MiB."""
    script, spans = list(script), []

    def export(body, context):
        if script:
            code, seconds = script.pop(0)
            if seconds:
                status = Status(code=code.value[0])
                status.details.add().Pack(RetryInfo(retry_delay={"seconds": seconds}))
                context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
            context.abort(code, "no")
        spans.extend(read(body).spans)
        return b""

    methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
    server = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler(GRPC_SERVICES["traces"], methods)]
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}", spans
    finally:
        server.stop(0).wait()


def test_grpc_splits_and_retries_as_told(waits):
    many, codes = numbered(600, size=8192), grpc.StatusCode
    with grpc_collector((codes.UNAVAILABLE, 0), (codes.RESOURCE_EXHAUSTED, 7)) as (address, spans):
        assert send(address, Batch(many), "grpc") == []
    assert (spans, waits) == (many, [0, 7])
    with grpc_collector((codes.RESOURCE_EXHAUSTED, 0)) as (address, spans):
        assert send(address, protocol="grpc") == [(5, "RESOURCE_EXHAUSTED: no")]


@pytest.mark.parametrize(
    ("variables", "traces", "logs"),
    [
        ({"ENDPOINT": "http://a:4318"}, "http://a:4318/v1/traces", "http://a:4318/v1/logs"),
        ({"ENDPOINT": "http://a", "TRACES_ENDPOINT": "https://b/in"}, "https://b/in", "http://a/v1/logs"),
        ({"TRACES_ENDPOINT": "https://b/v1/traces"}, "https://b/v1/traces", "https://b/v1/logs"),
        ({"ENDPOINT": "localhost:4317"}, "http://localhost:4317", "http://localhost:4317"),
        ({"ENDPOINT": "a:4317"}, "https://a:4317", "https://a:4317"),
        ({"ENDPOINT": "a:1", "PROTOCOL": "grpc", "INSECURE": "TRUE"}, "http://a:1", "http://a:1"),
        ({"ENDPOINT": "https://me:secret@a?key=secret"}, "https://a/v1/traces", "https://a/v1/logs"),
    ],
)
def test_endpoints(variables, traces, logs, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)
    assert (repr(destination("traces")), repr(destination("logs"))) == (traces, logs)


@pytest.mark.parametrize("name", ["HEADERS", "CERTIFICATE"])
def test_a_bad_variable_is_named(name, monkeypatch):
    monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", "nonsense")
    with pytest.raises(ConfigError, match=f"OTEL_EXPORTER_OTLP_{name}"):
        destination("traces", "http://127.0.0.1")


@pytest.mark.parametrize("name", ["PROTOCOL", "TIMEOUT", "COMPRESSION"])
def test_an_unknown_choice_is_named_and_the_default_is_used(name, monkeypatch, caplog):
    default = destination("traces", "http://127.0.0.1")
    monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", "nonsense")
    assert destination("traces", "http://127.0.0.1") == default
    assert [f"OTEL_EXPORTER_OTLP_{name} is ignored" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(("value", "seconds"), [("", 10), ("2500", 2.5), ("30", 30), ("0", 86_400)])
def test_time_outs(value, seconds, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", value)
    assert destination("traces", "http://127.0.0.1").timeout == seconds


def test_a_warning_is_passed_on_and_nothing_is_sent_again(caplog):
    warning = ExportTraceServiceResponse(partial_success={"error_message": "this address is deprecated"})
    with Collector((200, PROTOBUF, warning.SerializeToString())) as collector:
        assert send(collector.url) == []
    ((_, headers, _),) = collector.requests
    assert headers["user-agent"].startswith("spanlab-OTLP-Exporter-Python/")
    assert caplog.messages[-1].endswith(": this address is deprecated.")
