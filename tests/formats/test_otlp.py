import base64
import json
import math
from dataclasses import replace

import pytest
from google.protobuf import json_format
from hypothesis import given
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from spanlab.formats import from_sdk, to_otlp_json, to_otlp_lines, to_sdk
from spanlab.formats.otlp_protobuf_writer import to_otlp_requests
from spanlab.formats.values import MAX_NESTING, TOO_DEEP
from spanlab.model import Batch
from tests.support.telemetry import batches, exactly, log_of, numbered, protobuf, read


def sdk_spans(**attributes):
    provider, memory = TracerProvider(span_limits=SpanLimits(max_events=1)), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(memory))
    tracer = provider.get_tracer("shop", "1.0")
    with tracer.start_as_current_span("order", kind=trace.SpanKind.SERVER) as parent:
        child = tracer.start_span("pay", links=[trace.Link(parent.get_span_context(), {"why": "retry"})])
        child.set_attributes({"yes": True, "zero": 0, "half": 0.5, "empty": "", "list": ["a", "b"], **attributes})
        child.add_event("dropped")
        child.add_event("kept", {"n": 1})
        child.set_status(trace.StatusCode.ERROR, "declined")
        child.end()
    return memory.get_finished_spans()


def without_trace_flags(span):
    links = tuple(replace(link, flags=link.flags & ~0xFF) for link in span.links)
    return replace(span, flags=span.flags & ~0xFF, links=links)


def one_span(**fields):
    span = {"traceId": "AB" * 16, "spanId": "cd" * 8, **fields}
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})


def nested(depth):
    return "end" if depth == 0 else {"in": nested(depth - 1)}


@given(batches())
def test_json_and_protobuf_give_back_what_was_written(batch):
    requests = [request.body for request in to_otlp_requests(batch, 2**20)]
    framed = b"".join(len(body).to_bytes(4) + body for body in requests)
    for data in (to_otlp_json(batch), b"".join(to_otlp_lines(batch)), b"".join(requests), framed):
        found = read(data)
        assert (exactly(found.spans), exactly(found.logs)) == (exactly(batch.spans), exactly(batch.logs))


def test_sdk_spans_convert_as_the_official_encoder_has_them():
    spans = sdk_spans()
    official = read(encode_spans(spans).SerializeToString()).spans
    ours = from_sdk(spans).spans
    assert exactly(map(without_trace_flags, ours)) == exactly(map(without_trace_flags, official))
    assert (ours[0].dropped_events, ours[0].status_message, ours[1].kind) == (1, "declined", 2)
    assert exactly(from_sdk([to_sdk(span) for span in ours]).spans) == exactly(ours)


def test_what_otlp_cannot_hold_is_kept_as_text():
    span = from_sdk(sdk_spans(huge=2**64, both=[1, 2**64])).spans[0]
    assert (span.attributes["huge"], span.attributes["both"]) == (str(2**64), [1, str(2**64)])


@pytest.mark.parametrize("snake_case", [False, True])
def test_protobufs_own_json_is_read(snake_case):
    spans = from_sdk(sdk_spans()).spans
    printed = json_format.MessageToJson(TracesData.FromString(protobuf(Batch(spans))), snake_case)
    assert base64.b64encode(bytes.fromhex(spans[0].trace_id)).decode() in printed
    assert exactly(read(printed).spans) == exactly(spans)


def test_what_javascript_sends():
    values = {
        "nan": {"doubleValue": None},
        "big": {"intValue": 1e21},
        "n": {"intValue": 7},
        "s": {"stringValue": "\ud83d"},
    }
    span = read(one_span(attributes=[{"key": k, "value": v} for k, v in values.items()], novel=1)).spans[0]
    assert math.isnan(span.attributes.pop("nan"))
    assert (span.trace_id, span.attributes) == ("ab" * 16, {"big": 1e21, "n": 7, "s": "\ud83d"})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"traceId": "ab" * 15}, "traceId is not 32 hex digits"),
        ({"spanId": "z" * 16}, "spanId is not 16 hex digits"),
        ({"spanId": "0" * 16}, "a span's trace id or span id is missing or zero"),
        ({"startTimeUnixNano": str(2**63)}, "startTimeUnixNano is out of range"),
        ({"endTimeUnixNano": -1}, "endTimeUnixNano is out of range"),
        ({"name": 7}, "name is not a string"),
        ({"attributes": [{"key": "a", "value": {"intValue": "x"}}]}, "intValue is not a number"),
    ],
)
def test_a_bad_span_is_named(fields, message):
    problems = []
    assert (read(one_span(**fields), problems).spans, problems) == ([], [(1, message)])


@pytest.mark.parametrize("write", [to_otlp_json, protobuf])
def test_the_deepest_value_travels_and_a_deeper_one_is_refused(write):
    deepest, deeper = (replace(numbered(1)[0], attributes={"a": nested(MAX_NESTING + n)}) for n in (0, 1))
    assert read(write(Batch([deepest]))).spans == [deepest]
    problems = []
    assert read(write(Batch([deeper])), problems).spans == []
    assert TOO_DEEP in problems[0][1]


def test_requests_and_lines_are_split_by_bytes():
    spans = [*numbered(300, size=8000), *numbered(1, size=2**21, first=301)]
    requests = list(to_otlp_requests(Batch(spans, [log_of(spans[0])]), 100_000))
    assert [len(request.batch.spans) for request in requests if len(request.body) > 100_000] == [1]
    assert [span for request in requests for span in read(request.body).spans] == spans
    lines = list(to_otlp_lines(Batch(spans)))
    assert [len(read(line).spans) for line in lines if len(line) > 2**20] == [1]
    assert read(b"".join(lines)).spans == spans
