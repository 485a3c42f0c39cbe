import gzip
import json
import zlib
from contextlib import ExitStack, closing
from dataclasses import replace

import grpc
import pytest
from google.protobuf import json_format
from google.rpc.error_details_pb2 import BadRequest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from starlette.testclient import TestClient

from spanlab.exporters.otlp_sender import Sender
from spanlab.exporters.otlp_settings import destination
from spanlab.formats import protobuf_limits, to_otlp_json
from spanlab.formats.framing import field
from spanlab.formats.signals import GRPC_SERVICES
from spanlab.model import Batch, SpanlabError
from spanlab.server import create_app
from spanlab.server.otlp_grpc import listening
from spanlab.server.receiver import MAX_REQUEST_BYTES, MAX_WAITING_BYTES, MAX_WAITING_REQUESTS, Receiver
from spanlab.store import open_store
from spanlab.store.selection import Selection
from spanlab.web import Access
from tests.support.telemetry import exactly, log_of, numbered, protobuf

SPANS = numbered(3)
PROTOBUF, JSON = "application/x-protobuf", "application/json"
WRITERS = {PROTOBUF: protobuf, JSON: to_otlp_json}


@pytest.fixture
def store():
    with open_store() as store:
        yield store


@pytest.fixture
def receiver(store):
    with closing(Receiver(store)) as receiver:
        yield receiver


@pytest.fixture
def post(store, receiver):
    def post(body, media_type=PROTOBUF, signal="traces", encoding=""):
        headers = {"content-type": media_type, "content-encoding": encoding}
        return client.post(f"/v1/{signal}", content=body, headers=headers)

    with TestClient(create_app(store, dashboard=False, receiver=receiver), base_url="http://127.0.0.1") as client:
        yield post


def status_in(response, media_type):
    assert response.headers["content-type"] == (PROTOBUF if media_type == PROTOBUF else JSON)
    return Status.FromString(response.content) if media_type == PROTOBUF else json_format.Parse(response.text, Status())


def stored(store):
    batches = list(store.iter_batches(Selection()))
    return exactly(record for batch in batches for record in (*batch.spans, *batch.logs))


@pytest.mark.parametrize("media_type", WRITERS)
@pytest.mark.parametrize(("encoding", "compress"), [("", bytes), ("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_spans_and_logs_are_stored_once_and_answered_in_kind(post, store, media_type, encoding, compress):
    logs = [log_of(SPANS[0])]
    for signal, batch in [("logs", Batch(logs=logs)), ("traces", Batch(SPANS))] * 2:
        body = compress(WRITERS[media_type](batch))
        response = post(iter([body[:9], body[9:]]), f"{media_type}; charset=utf-8", signal, encoding)
        assert (response.status_code, response.headers["content-type"]) == (200, media_type)
        assert response.content == (b"{}" if media_type == JSON else b"")
    assert stored(store) == exactly(SPANS + logs)


def test_an_empty_request_succeeds(post):
    assert [post(b"").status_code, post(b"", JSON).status_code, post(b"{}", JSON).status_code] == [200] * 3


def test_json_at_the_other_signals_path_is_not_lost(post, store):
    logs = [log_of(SPANS[0])]
    answers = post(to_otlp_json(Batch(logs=logs)), JSON, "traces"), post(to_otlp_json(Batch(SPANS)), JSON, "logs")
    assert ([answer.json() for answer in answers], stored(store)) == ([{}, {}], exactly(SPANS + logs))


def test_unknown_fields_are_ignored_and_integers_may_have_an_exponent(post, store):
    unknown = {"later": [{"x": 1}]}
    pair = {"key": "n", "value": {"intValue": "-1.2e3", **unknown}, **unknown}
    span = {"traceId": "A" * 32, "spanId": "B" * 16, "startTimeUnixNano": "1.800000000000000001e18", **unknown}
    scoped = {"scope": unknown, "spans": [{**span, "attributes": [pair], "status": unknown}], **unknown}
    document = {"resourceSpans": [{"resource": unknown, "scopeSpans": [scoped], **unknown}], **unknown}
    assert post(json.dumps(document), JSON).json() == {}
    (found,) = store.spans()
    assert (found.key, found.raw.start_ns, found.attributes) == (("a" * 32, "b" * 16), 18 * 10**17 + 1, {"n": -1200})
    assert post(field(15, b"later") + protobuf(Batch(SPANS))).content == b""
    assert store.count() == 4


def test_bad_records_are_a_partial_success(post, store):
    batch, reason = Batch([SPANS[0], replace(SPANS[1], span_id="ab")]), "span_id is not 8 bytes"
    partial = ExportTraceServiceResponse.FromString(post(protobuf(batch)).content).partial_success
    assert (partial.rejected_spans, partial.error_message) == (1, reason)
    assert post(to_otlp_json(batch), JSON).json() == {
        "partialSuccess": {"rejectedSpans": "1", "errorMessage": "spanId is not 16 hex digits"}
    }
    unlinked = protobuf(Batch(logs=[replace(log_of(SPANS[0]), trace_id="", span_id="")]))
    response = ExportLogsServiceResponse.FromString(post(unlinked, signal="logs").content)
    assert (response.partial_success.rejected_log_records, stored(store)) == (1, exactly(SPANS[:1]))


def test_a_lone_surrogate_does_not_fail_the_request(post, store):
    assert post(to_otlp_json(Batch(SPANS[:1])).replace(b"step 1", b"cut \\ud83d"), JSON).status_code == 200
    assert store.spans()[0].name.startswith("cut ")


@pytest.mark.parametrize(
    ("body", "media_type", "encoding", "status", "message"),
    [
        (b"\xff\xff", PROTOBUF, "", 400, "not valid OTLP protobuf"),
        (b"{", JSON, "", 400, "not valid JSON"),
        (b"[]", JSON, "", 400, "the body is not an object"),
        (b'{"resourceSpans": 1}', JSON, "", 400, "resourceSpans is not a list"),
        (b'{"resourceSpans": [{"scopeSpans": [{"spans": [{}]}]}]}', JSON, "", 400, "id is missing"),
        pytest.param(b"[" * 100_000, JSON, "", 400, "nested more than 30 levels", id="deep"),
        (b"{}", JSON, "gzip", 400, "not valid gzip"),
        (b"{}", JSON, "br", 415, "Content-Encoding"),
        (b"{}", "text/plain", "", 415, "Content-Type"),
    ],
)
def test_refusals_carry_a_status(post, body, media_type, encoding, status, message):
    response = post(body, media_type, encoding=encoding)
    said = status_in(response, media_type)
    assert (response.status_code, message in said.message) == (status, True)
    described = [BadRequest.FromString(detail.value).field_violations[0].description for detail in said.details]
    assert described == ([said.message] if status == 400 else [])


@pytest.mark.parametrize("media_type", WRITERS)
@pytest.mark.parametrize(
    ("signal", "headers", "status", "message"),
    [
        ("traces", {}, 401, "A token is required"),
        ("logs", {"host": "other.example"}, 403, "--allow-host"),
        ("metrics", {"authorization": "Bearer right"}, 404, "OTEL_METRICS_EXPORTER=none"),
    ],
)
def test_a_sender_that_is_turned_away_gets_a_status(store, media_type, signal, headers, status, message):
    told = []
    with closing(Receiver(store, told.append)) as receiver:
        app = create_app(store, Access(token="right"), dashboard=False, receiver=receiver)
        response = TestClient(app, "http://127.0.0.1").post(
            f"/v1/{signal}", headers={"content-type": media_type, **headers}
        )
    said = status_in(response, media_type).message
    assert (response.status_code, message in said) == (status, True)
    assert told == ([] if signal == "metrics" else [f"Refused a request ({status}): {said}"])


def test_limits_hold_after_decompression(post):
    megabyte = gzip.compress(bytes(2**20))
    assert post(megabyte * 4000, encoding="gzip").status_code == 413
    assert post(bytes(MAX_REQUEST_BYTES + 1)).status_code == 413
    crowded = json.dumps({"resourceSpans": [{}] * 4_000_001}).encode()
    assert "more than 6,000,000 values" in post(crowded, JSON).text


@pytest.mark.parametrize(("requests", "size"), [(MAX_WAITING_REQUESTS, 0), (1, MAX_WAITING_BYTES)])
def test_a_busy_receiver_pushes_back_and_recovers(post, receiver, store, requests, size):
    with ExitStack() as waiting:
        for _ in range(requests):
            waiting.enter_context(receiver.admitted())(size)
        response = post(protobuf(Batch(SPANS)))
    assert (response.status_code, response.headers["retry-after"], stored(store)) == (503, "1", [])
    assert post(protobuf(Batch(SPANS))).status_code == 200


def test_what_the_store_cannot_take_is_not_acknowledged(post, store, project):
    in_the_way = project / ".spanlab"
    in_the_way.touch()
    assert post(protobuf(Batch(SPANS))).status_code == 503
    in_the_way.unlink()
    assert (post(protobuf(Batch(SPANS))).status_code, stored(store)) == (200, exactly(SPANS))


def test_grpc(receiver, store):
    def outcomes(token):
        destinations = (destination(s, address, "grpc", {"authorization": f"Bearer {token}"}) for s in GRPC_SERVICES)
        with closing(Sender(*destinations)) as sender:
            return {(f.answer.reason.partition(":")[0], f.answer.delay) for f in sender.send(batch)}

    batch = Batch(SPANS, [log_of(SPANS[0])])
    with listening(receiver, Access(token="right"), 0) as address, grpc.insecure_channel(address) as channel:
        assert outcomes("wrong") == {("UNAUTHENTICATED", None)}
        with receiver.admitted() as hold:
            hold(MAX_WAITING_BYTES)
            assert outcomes("right") == {("UNAVAILABLE", 1)}
        assert (stored(store), outcomes("right")) == ([], set())

        export = channel.unary_unary(f"/{GRPC_SERVICES['traces']}/Export")
        assert export(b"", metadata=[("authorization", "Bearer right")]) == b""
        for body, code in [(b"\xff", "INVALID_ARGUMENT"), (bytes(MAX_REQUEST_BYTES + 1), "RESOURCE_EXHAUSTED")]:
            with pytest.raises(grpc.RpcError) as raised:
                export(body, metadata=[("authorization", "Bearer right")], compression=grpc.Compression.Gzip)
            assert raised.value.code().name == code
        port = int(address.rpartition(":")[2])
        with pytest.raises(SpanlabError, match="--grpc-port"), listening(receiver, Access(), port):
            pass
    assert stored(store) == exactly([*batch.spans, *batch.logs])


@pytest.mark.parametrize(
    ("signal", "path", "element"),
    [
        ("traces", [2, 1], b"\x12\0"),
        ("traces", [2, 2, 1], b"\x4a\0"),
        ("traces", [2, 2, 1], b"\xda\0\0"),
        ("logs", [5, 5, 2, 2, 1], b"\n\0"),
    ],
    ids=["spans", "attributes", "events with padded tags", "items of a log's body"],
)
def test_a_protobuf_body_of_too_many_elements_is_refused(post, store, monkeypatch, signal, path, element):
    monkeypatch.setattr(protobuf_limits, "MAX_ELEMENTS", 1000)
    body = element * 1000
    for number in path:
        body = field(number, body)
    answer = post(body, signal=signal)
    assert (answer.status_code, store.count()) == (400, 0)
    assert "more than 1,000 records, attributes and items" in Status.FromString(answer.content).message


def test_text_that_resembles_many_elements_is_stored(post, store):
    span = replace(SPANS[0], attributes={**SPANS[0].attributes, "text": "J\n" * protobuf_limits.MAX_ELEMENTS})
    assert post(protobuf(Batch([span, *SPANS[1:]]))).status_code == 200
    assert store.count() == 3
