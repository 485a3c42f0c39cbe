import io
import json

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from spanlab.dialects import read_span
from spanlab.formats import from_sdk, json_stream
from spanlab.model import Event, Link, RawSpan, Resource, Scope, Usage
from tests.support.telemetry import read


def lines(*records):
    return "\n".join(map(json.dumps, records))


def console_output():
    out, memory, provider = io.StringIO(), InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=out)))
    provider.add_span_processor(SimpleSpanProcessor(memory))
    tracer = provider.get_tracer("shop")
    out.write("[INFO] starting {\n{'python': 'dict'}\n[{'a': 1}]\n{\"level\": \"info\"}\n")
    with tracer.start_as_current_span("order", kind=trace.SpanKind.CLIENT) as parent:
        with tracer.start_as_current_span("pay", links=[trace.Link(parent.get_span_context())]) as child:
            child.set_attributes({"items": ["tea"], "total": 4.5})
            child.add_event("tried", {"n": 1})
            child.set_status(trace.StatusCode.ERROR, "declined")
            out.write("thinking... ")
        out.write('{"prompt": "mine", "output": "too"}\n{ unclosed\n')
    out.write("done\n")
    return out.getvalue(), from_sdk(memory.get_finished_spans()).spans


def test_console_output_among_a_programs_own():
    def facts(span):
        events = [(event.name, event.attributes) for event in span.events]
        ids = span.trace_id, span.span_id, span.parent_id, [link.span_id for link in span.links]
        return ids, span.name, span.kind, span.status, span.status_message, span.attributes, span.resource, events

    text, expected = console_output()
    found = read(text).spans
    assert list(map(facts, found)) == list(map(facts, expected))
    assert abs(found[0].start_ns - expected[0].start_ns) <= 1000


def test_a_console_span_that_was_cut_is_reported():
    problems = []
    assert [span.name for span in read(console_output()[0][:-200], problems).spans] == ["pay"]
    assert [message for _, message in problems] == ["the JSON that starts on this line is cut short"]


@pytest.mark.parametrize("piece", [100, 2**22])
def test_jaegers_tags_become_what_they_were(piece, monkeypatch):
    monkeypatch.setattr(json_stream, "PIECE_CHARS", piece)
    tags = [
        ("span.kind", "string", "client"),
        ("error", "bool", True),
        ("otel.status_description", "string", "declined"),
        ("otel.library.name", "string", "shop"),
        ("ratio", "float64", 1),
        ("big", "int64", "9007199254740993"),
        ("blob", "binary", "AAE="),
    ]
    span = {
        "traceID": "a1",
        "spanID": "B2",
        "operationName": "pay",
        "references": [
            {"refType": "FOLLOWS_FROM", "traceID": "f", "spanID": "f"},
            {"refType": "CHILD_OF", "traceID": "a1", "spanID": "1"},
        ],
        "startTime": 5,
        "duration": 2,
        "tags": [{"key": key, "type": kind, "value": value} for key, kind, value in tags],
        "logs": [{"timestamp": 6, "fields": [{"key": "event", "type": "string", "value": "tried"}]}],
        "processID": "p1",
    }
    download = {"data": [{"traceID": "a1", "spans": [span], "processes": {"p1": {"serviceName": "shop"}}}], "total": 0}
    assert read(json.dumps(download)).spans == [
        RawSpan(
            *("a1".zfill(32), "b2".zfill(16), "1".zfill(16), "pay", 5000, 7000),
            *({"ratio": 1.0, "big": 2**53 + 1, "blob": b"\0\1"}, Resource({"service.name": "shop"}), Scope("shop")),
            *(3, 2, "declined", (Event("tried", 6000),), (Link("f".zfill(32), "f".zfill(16)),)),
        )
    ]


def test_flat_spans_keep_their_family_whatever_their_ids_are():
    parent, child = read(
        lines(
            {"name": "order", "traceId": "run-1", "spanId": "a", "attributes": {}},
            {"Name": "pay", "Trace ID": "run-1", "span_id": "b", "parent_id": "a", "shop": "tea", "error": "declined"},
        )
    ).spans
    assert (child.trace_id, child.parent_id) == (parent.trace_id, parent.span_id)
    assert (child.attributes, child.status, child.status_message) == ({"shop": "tea"}, 2, "declined")


def test_ids_that_pandas_made_floats_are_the_same_ids_unless_digits_are_lost():
    problems, span = [], {"name": "a", "trace_id": 7}
    written = span | {"span_id": 1}, span | {"span_id": 2, "parent_id": 1.0}, span | {"span_id": 3, "parent_id": 1e17}
    parent, child = read(lines(*written), problems).spans
    assert (child.parent_id, problems) == (parent.span_id, [(3, "an id is not text or an exact whole number")])


@pytest.mark.parametrize(
    "written",
    [1800000000.25, "1800000000250", 1800000000250000, 1800000000250000000, "2027-01-15T09:00:00.250+01:00"],
)
def test_times_in_any_unit(written):
    span = read(lines({"name": "a", "attributes": {}, "start_time": written, "duration_ms": 1.5})).spans[0]
    assert (span.start_ns, span.end_ns) == (1800000000250000000, 1800000000251500000)


def test_an_ambiguous_date_is_refused():
    problems = []
    assert read(lines({"prompt": "a", "timestamp": "01/02/2027"}), problems).spans == []
    assert problems == [(1, "the start time is not a time such as 2027-01-31T09:30:00Z, or seconds since 1970")]


def test_rows_become_model_calls():
    row = {
        "prompt": "2+2?",
        "system_prompt": "Add.",
        "output": "4",
        "model": "m",
        "usage": {"prompt_tokens": 3},
        "n": 1,
    }
    empty, call = read(lines({"ts": 1}, row)).spans
    assert (empty.name, empty.attributes, call.name) == ("row", {}, "chat m")
    assert call.attributes == {
        "n": 1,
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "m",
        "gen_ai.system_instructions": '[{"type": "text", "content": "Add."}]',
        "gen_ai.input.messages": '[{"role": "user", "parts": [{"type": "text", "content": "2+2?"}]}]',
        "gen_ai.output.messages": '[{"role": "assistant", "parts": [{"type": "text", "content": "4"}]}]',
        "gen_ai.usage.input_tokens": 3,
    }


def test_a_row_of_messages_that_ends_with_the_assistant_has_its_reply():
    said = [{"role": "user", "content": "2+2?"}, {"role": "assistant", "content": "4"}]
    whole, continued = map(read_span, read(lines({"messages": said}, {"messages": said, "output": "."})).spans)
    assert (whole.input, whole.output, len(whole.messages)) == ("2+2?", "4", 1)
    assert (continued.output, len(continued.messages)) == (".", 2)


def test_a_row_loses_neither_its_messages_nor_its_question():
    row = {"messages": [{"role": "user", "content": "Context: sums. 2+2?"}], "question": "2+2?", "output": "4"}
    call, step = map(read_span, read(lines(row, row | {"kind": "agent"})).spans)
    assert (call.input, step.input) == ("Context: sums. 2+2?", row["messages"])
    assert call.raw.attributes["question"] == step.raw.attributes["question"] == "2+2?"


def test_an_error_field_that_says_no_is_no_failure():
    rows = ({"prompt": "a", "error": error} for error in (False, "False", "None", "", "timeout", True))
    assert [span.status for span in read(lines(*rows)).spans] == [0, 0, 0, 0, 2, 2]


def test_a_status_that_names_a_failure_is_one():
    spans = read(lines(*({"prompt": "a", "status": status} for status in ("success", "Failed", 503)))).spans
    assert [(span.status, span.status_message) for span in spans] == [(0, ""), (2, "Failed"), (2, "")]


def test_a_row_may_hold_a_providers_usage_or_its_whole_reply():
    usage = {"prompt_tokens": 1000, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 900}}
    reply = {"model": "m-1", "choices": [{"message": {"role": "assistant", "content": "a"}}], "usage": usage}
    rows = (
        {"response": reply},
        {"output": "a", "usage": usage},
        {"output": "a", "usage": {"input_tokens": 100, "output_tokens": 1, "cache_read_input_tokens": 900}},
        {"output": "a", "usage": {"inputTokens": "1000", "outputTokens": "1"}},
    )
    spans = map(read_span, read(lines(*({"prompt": "q", **row} for row in rows))).spans)
    assert [(span.output, span.usage) for span in spans] == [("a", Usage(1000, 1, 900))] * 3 + [("a", Usage(1000, 1))]


def test_ids_come_from_content_and_equal_rows_stay_apart():
    def ids(*rows):
        return {(span.trace_id, span.span_id) for span in read(lines(*rows)).spans}

    first, second = {"prompt": "a", "output": "b"}, {"prompt": "c", "output": "d"}
    assert len(ids(first, first, second)) == 3
    assert ids({"output": "b", "prompt": "a"}, second) < ids(first, first, second)
