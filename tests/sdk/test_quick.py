"""The cheaper span of spanlab's own provider records what the SDK's does."""

from dataclasses import replace

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import Span
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import NonRecordingSpan, SpanContext, Status, StatusCode, TraceFlags, TraceState

import spanlab
from spanlab.sdk import reset

OUTER = SpanContext(7, 8, True, TraceFlags(0), TraceState([("vendor", "a")]))


def recorded(parent):
    @spanlab.tool(tags="own")
    def work(n):
        span, changing = trace.get_current_span(), [1, 2]
        span.set_attributes({"list": changing, "flag": True, "ratio": 0.5, "text": "a"})
        span.add_event("event", {"list": changing}, 5)
        changing.clear()
        span.add_link(OUTER, {"why": "retry"})
        span.update_name("renamed")
        span.set_status(StatusCode.ERROR, "failed")
        span.set_status(Status(StatusCode.UNSET))
        span.record_exception(ValueError("bad"), timestamp=6)
        spans.append(span)

    spans = []
    with spanlab.capture() as captured, spanlab.context(tags="outer"), trace.use_span(parent):
        work(1)
    (span,), (raw,) = spans, captured.batch.spans
    span.set_attribute("late", 1)
    span.end()
    assert (isinstance(span, Span), span.is_recording(), "late" in span.attributes) == (True, False, False)
    reset()
    ids = {"span_id": "", "trace_id": raw.trace_id if raw.parent_id else ""}
    return type(span), replace(raw, **ids, start_ns=0, end_ns=0, resource=sorted(raw.resource.attributes))


@pytest.mark.parametrize("parent", [trace.INVALID_SPAN, NonRecordingSpan(OUTER)], ids=["root", "child"])
def test_both_spans_record_the_same(parent, monkeypatch):
    quick_class, quick = recorded(parent)
    monkeypatch.setenv("OTEL_LINK_ATTRIBUTE_COUNT_LIMIT", "99")
    sdk_class, full = recorded(parent)
    assert (quick_class is sdk_class, quick) == (False, full)


def test_a_processor_that_is_added_during_a_step_is_given_its_end():
    memory = InMemorySpanExporter()
    with spanlab.capture(), spanlab.trace("run"):
        trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(memory))
    assert ['"name": "run"' in span.to_json() for span in memory.get_finished_spans()] == [True]
