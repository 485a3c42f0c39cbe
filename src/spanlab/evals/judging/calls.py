"""The model calls that spanlab makes itself, as spans, and where a judge's spans are kept."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from opentelemetry.trace import Link, SpanContext, SpanKind, set_span_in_context

from spanlab.config import find_store
from spanlab.exporters.problems import report
from spanlab.llm import TIMEOUT_S, Model
from spanlab.model import Batch, Prompt, Span, StoreError, attributes
from spanlab.sdk.clients.call import allowed
from spanlab.sdk.scope import inside
from spanlab.sdk.spans import end_span, record_error, start_span
from spanlab.store import Store, open_store
from spanlab.wire import Outcome, Reply, Request, call_attributes, outcome_attributes, request_attributes, span_name

_collected: ContextVar[list[Batch] | None] = ContextVar("spanlab_judge_traces", default=None)


async def call_model(model: Model, prompt: Prompt, timeout: float = TIMEOUT_S) -> Reply:
    """`model.request`, as a span under the current one. Its retries are part of that one span."""
    known = call_attributes(model.api or "chat", model.name, model.host or "", model.port)
    if model.api is None:
        known = {name: value for name, value in known.items() if value and name != attributes.API}
        known[attributes.PROVIDER] = model.provider
    known |= allowed(request_attributes(Request(model.name, prompt)))
    span = start_span(span_name("chat", model.name), known, kind=SpanKind.CLIENT)
    try:
        with inside(set_span_in_context(span)):
            reply = await model.request(prompt, timeout=timeout)
        span.set_attributes(allowed(outcome_attributes(Outcome(reply))))
    except BaseException as error:
        record_error(span, error)
        raise
    finally:
        end_span(span)
    return reply


def links_to(span: Span | None) -> list[Link]:
    return [Link(SpanContext(int(span.trace_id, 16), int(span.span_id, 16), is_remote=True))] if span else []


@contextmanager
def collecting_judge_traces(batches: list[Batch]) -> Iterator[None]:
    """Judging that starts in this block leaves its redacted spans in `batches`, for the caller to store together."""
    token = _collected.set(batches)
    try:
        yield
    finally:
        _collected.reset(token)


def keep_judge_trace(batch: Batch) -> None:
    if (batches := _collected.get()) is not None:
        batches.append(batch)
        return
    try:
        _store_at(find_store()).add_redacted(batch)
    except StoreError as error:
        # The verdict has been paid for, and is still good.
        report("judge trace", f"a judge's trace was not stored. {error}")


@functools.lru_cache(maxsize=1)
def _store_at(location: str) -> Store:
    return open_store(location)
