"""Canonical spans and traces: what a dialect reads, with the counts applied and a call's best facts in one place."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from spanlab.model import Lazy, LogRecord, Prompt, Span, SpanKey
from spanlab.store.rows import NANO, NOTHING, Count

_BORROWED = ("input", "output", "provider", "endpoint", "response_id", "finish_reason", "tool_call_id")


def logs_by_span(logs: Iterable[LogRecord]) -> dict[SpanKey, tuple[LogRecord, ...]]:
    grouped: dict[SpanKey, list[LogRecord]] = defaultdict(list)
    for log in sorted(logs, key=lambda log: log.time_ns or log.observed_ns):
        grouped[log.trace_id, log.span_id].append(log)
    return {key: tuple(members) for key, members in grouped.items()}


def mates(count: Count) -> tuple[SpanKey, ...]:
    """The duplicates that a counted span borrows facts from."""
    return count.group[1:] if count.duplicate_of is None else ()


def view(span: Span, count: Count, duplicates: Sequence[Span] = (), stored_in: str | None = None) -> Span:
    """Completes a span that a dialect has just read."""
    changes: dict[str, Any] = {"stored_in": stored_in}
    if count != NOTHING or span.usage.known:
        cost = None if count.cost is None else count.cost / NANO
        changes |= {"model": count.model, "response_model": count.response_model, "usage": count.usage}
        changes |= {"cost_usd": cost, "duplicate_of": count.duplicate_of}
    if duplicates:
        group = [span, *duplicates]
        for name in _BORROWED:
            changes[name] = next((value for member in group if (value := getattr(member, name)) is not None), None)
        changes["reply"] = next((member.reply for member in group if member.reply and member.reply.parts), span.reply)
        changes["content_captured"] = any(member.content_captured for member in group)
        prompts = [member.lazy_prompt for member in group]
        changes["lazy_prompt"] = Lazy(lambda: _fullest([prompt.get() for prompt in prompts]))
    # Nobody else has this span yet, and building it again with `replace` would take as long as reading it did.
    for name, value in changes.items():
        object.__setattr__(span, name, value)
    return span


def _fullest(prompts: Sequence[Prompt]) -> Prompt:
    return Prompt(
        system=next((prompt.system for prompt in prompts if prompt.system), None),
        messages=next((prompt.messages for prompt in prompts if prompt.messages), ()),
        tools=next((prompt.tools for prompt in prompts if prompt.tools), ()),
        parameters=max((prompt.parameters for prompt in prompts), key=len),
    )
