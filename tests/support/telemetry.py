"""Raw spans and log records of every shape that OTLP allows."""

import io
from itertools import chain

from hypothesis import strategies as st

from spanlab.formats import read_batches
from spanlab.formats.otlp_protobuf_writer import to_otlp_requests
from spanlab.model import Batch, Event, Link, LogRecord, RawSpan, Resource, Scope

START = 1_800_000_000_123_456_789
RESOURCE = Resource({"service.name": "shop"}, 0, "https://example.com/resource")
SCOPE = Scope("shop.orders", "1.2", {}, 0, "https://example.com/scope")


def numbered(count, size=0, first=1):
    """Spans in traces of ten, each with about `size` bytes of text."""
    return [
        RawSpan(
            f"{n // 10 + 1:032x}",
            f"{n:016x}",
            None,
            f"step {n}",
            START + n,
            START + n + 1000,
            {"n": n, "text": "né " * (size // 4)},
            RESOURCE,
            SCOPE,
        )
        for n in range(first, first + count)
    ]


def log_of(span):
    return LogRecord(span.trace_id, span.span_id, span.start_ns, "note", {"said": "hi"}, {}, span.resource, span.scope)


def protobuf(batch):
    return b"".join(request.body for request in to_otlp_requests(batch, 2**30))


def read(data, problems=None):
    """All that some bytes hold, as one batch. With a list, problems are added to it as `(line, message)`."""
    on_problem = None if problems is None else lambda problem: problems.append((problem.line, problem.message))
    batches = list(read_batches(io.BytesIO(data.encode() if isinstance(data, str) else data), on_problem))
    return Batch([*chain.from_iterable(b.spans for b in batches)], [*chain.from_iterable(b.logs for b in batches)])


def exactly(records):
    """A form that ignores order, and tells 1 from 1.0 and True, and NaN from nothing but itself."""
    return sorted(map(repr, records))


_text = st.text(max_size=8)
_time, _count = st.integers(0, 2**63 - 1), st.sampled_from([0, 0, 1, 2**32 - 1])
_trace_id, _span_id = st.integers(1, 2**128 - 1).map("{:032x}".format), st.integers(1, 2**64 - 1).map("{:016x}".format)
_value = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats() | _text | st.binary(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_text, inner, max_size=3),
    max_leaves=4,
)
_attributes = st.dictionaries(_text, _value, max_size=3)
_resource = st.just(RESOURCE) | st.builds(Resource, _attributes, _count, _text)
_scope = st.just(SCOPE) | st.builds(Scope, _text, _text, _attributes, _count, _text)
spans = st.builds(
    RawSpan,
    *(_trace_id, _span_id, st.none() | _span_id, _text, _time, _time, _attributes, _resource, _scope),
    *(st.integers(0, 5), st.integers(0, 2), _text),
    st.lists(st.builds(Event, _text, _time, _attributes, _count), max_size=2).map(tuple),
    st.lists(st.builds(Link, _trace_id, _span_id, _attributes, _count, _text, _count), max_size=2).map(tuple),
    *(_text, _count, _count, _count, _count),
)


@st.composite
def batches(draw):
    drawn = draw(st.lists(spans, min_size=1, max_size=3, unique_by=lambda span: span.span_id))
    rest = (_time, _text, _value, _attributes, _resource, _scope, _time, st.integers(0, 24), _text, _count, _count)
    record = st.builds(LogRecord, st.just(drawn[0].trace_id), st.just(drawn[0].span_id), *rest)
    return Batch(drawn, draw(st.lists(record, max_size=1)))
