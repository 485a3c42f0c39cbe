"""Reads a passage: what was asked, what came back, and what its headers say about where it belongs."""

from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

from opentelemetry.trace import SpanContext, get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from spanlab import wire
from spanlab.gateway.passage import CONVERSATION_HEADER, TAGS_HEADER, Passage
from spanlab.model import attributes as names
from spanlab.wire.shapes import object_of, string_of


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    start_ns: int
    end_ns: int
    request: wire.Request
    outcome: wire.Outcome
    attributes: dict[str, Any]
    tags: tuple[str, ...]
    conversation: str | None
    caller: SpanContext | None
    """The span that the client's `traceparent` names."""


def read_call(passage: Passage) -> Call:
    headers, api = passage.headers, passage.api
    request = wire.read_request(wire.parse_json(wire.decoded(passage.body, headers.get("content-encoding"))))
    outcome = wire.read_outcome(api, passage.status, passage.heard.take(), passage.stopped_by)
    if failure := outcome.failure:
        outcome = replace(outcome, failure=replace(failure, message=wire.without_credentials(failure.message, headers)))
    attributes = wire.call_attributes(api, request.model, passage.host, passage.port)
    attributes |= wire.request_attributes(request) | wire.outcome_attributes(outcome)
    if request.stream and passage.status == 200 and passage.heard.first_ns:
        attributes[names.TIME_TO_FIRST_CHUNK] = (passage.heard.first_ns - passage.start_ns) / 1e9
    tags = (unquote(tag).strip() for tag in headers.get(TAGS_HEADER, "").split(","))
    # The Responses API can keep a conversation on the server.
    kept = request.prompt.parameters.get("conversation")
    conversation = unquote(headers.get(CONVERSATION_HEADER, "")) or string_of(object_of(kept).get("id", kept))
    caller = get_current_span(TraceContextTextMapPropagator().extract(headers)).get_span_context()
    return Call(
        wire.span_name(api, request.model),
        passage.start_ns,
        passage.end_ns,
        request,
        outcome,
        attributes,
        tuple(dict.fromkeys(filter(None, tags))),
        conversation or None,
        caller if caller.is_valid else None,
    )
