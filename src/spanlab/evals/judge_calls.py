"""The model calls that spanlab makes itself, as spans, and where a judge's spans are kept."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from opentelemetry.trace import Link, SpanContext, SpanKind, use_span

from spanlab.config import find_store
from spanlab.exporters.problems import report
from spanlab.llm import TIMEOUT_S, Model
from spanlab.model import Batch, Prompt, Span, StoreError, attributes
from spanlab.sdk.model_step import ModelStep
from spanlab.sdk.spans import start_span
from spanlab.store import Store, open_store
from spanlab.wire import Reply, genai_messages, genai_tools, write_reply

_collected: ContextVar[list[Batch] | None] = ContextVar("spanlab_judge_traces", default=None)


async def call_model(model: Model, prompt: Prompt, timeout: float = TIMEOUT_S) -> Reply:
    """`model.request`, inside an `own_trace`. A direct call gets its span from the client hooks, and any other here."""
    if model.api is not None:
        return await model.request(prompt, timeout=timeout)
    step = ModelStep(f"chat {model.name}", (), model.name, model.provider)
    sent = {"system": prompt.system, "messages": genai_messages(prompt.messages), "tools": genai_tools(prompt.tools)}
    known = {**step.attributes, **step.input({**prompt.parameters, **sent})}
    if model.host:
        known[attributes.SERVER_ADDRESS] = model.host
    with use_span(start_span(step.span_name, known, kind=SpanKind.CLIENT), end_on_exit=True) as span:
        reply = await model.request(prompt, timeout=timeout)
        span.set_attributes(step.output(write_reply("chat", reply)))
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
