"""Builds the canonical Span from a span's attributes, once they are in the GenAI conventions' names."""

from collections.abc import Sequence
from typing import Any, cast
from urllib.parse import urlsplit

from spanlab.dialects import messages
from spanlab.dialects import view as extra
from spanlab.dialects.outcome import CUT_STREAM, outcome
from spanlab.dialects.prompt import lazy_prompt
from spanlab.dialects.registry import translated
from spanlab.dialects.values import count, guessed, loaded, number, strings, text
from spanlab.model import KINDS, NO_USAGE, Attributes, Json, Kind, LogRecord, Message, RawSpan, Span, Usage
from spanlab.model import attributes as names
from spanlab.model.building import quick_constructor
from spanlab.model.raw import STATUS_ERROR
from spanlab.wire.shapes import first_of

VERSION = 1
"""Raise this whenever a span would be read differently: stores then derive their columns again."""

_new_span, _new_usage = quick_constructor(Span), quick_constructor(Usage)
_MEMORY_WRITES = ("create_memory", "update_memory", "upsert_memory")
_OPERATIONS: dict[str | None, Kind] = {
    "chat": "llm",
    "text_completion": "llm",
    "generate_content": "llm",
    "completion": "llm",
    "responses": "llm",
    "embeddings": "embedding",
    "embedding": "embedding",
    "execute_tool": "tool",
    "invoke_agent": "agent",
    "invoke_workflow": "operation",
    "execute_task": "operation",
    "plan": "operation",
    "retrieval": "retrieval",
    "rerank": "retrieval",
    "vector_db_retrieve": "retrieval",
    "search_memory": "memory",
    **dict.fromkeys((*_MEMORY_WRITES, "delete_memory", "create_memory_store", "delete_memory_store"), "memory"),
}
_STEP_NAMES = {"agent": names.AGENT_NAME, "tool": names.TOOL_NAME, "operation": "gen_ai.workflow.name"}
_SIGNS_OF_A_CALL = (names.PROVIDER, "gen_ai.system", names.INPUT_MESSAGES, names.INPUT_TOKENS, names.RESPONSE_MODEL)
_CHOICES = "gen_ai.request.choice.count"
_CONTENT = ("text", "result", "data", "uri")
_USAGE = [
    (ours, *(f"gen_ai.usage.{name}" for name in older))
    for ours, older in zip(
        extra.USAGE,
        (
            ["prompt_tokens"],
            ["completion_tokens"],
            ["cache_read_input_tokens", "details.cache_read_tokens", "input_tokens.cached"],
            [
                "cache_write.input_tokens",
                "cache_creation.input_tokens",
                "cache_creation_input_tokens",
                "cache_write_input_tokens",
                "details.cache_write_tokens",
            ],
            ["reasoning_tokens", "details.reasoning_tokens", "output_tokens.reasoning"],
        ),
        strict=True,
    )
]


def read_span(raw: RawSpan, logs: Sequence[LogRecord] = ()) -> Span:
    """What this span and its log records say, whatever wrote them. Never raises.

    Totals that a parent repeats are left in its `usage`, and `cost_usd` is only a cost that was reported.
    """
    try:
        return build_span(raw, logs)
    except Exception:
        import logging

        # The raw span is kept whole, so a fault here must not cost the batch that it came in.
        logging.getLogger("spanlab").debug("Cannot read span %s", raw.span_id, exc_info=True)
        error = raw.status_message or "error" if raw.status == STATUS_ERROR else None
        return Span(raw, "other", raw.name, raw.name, error, logs=tuple(logs))


def build_span(raw: RawSpan, logs: Sequence[LogRecord] = ()) -> Span:
    view = translated(raw, logs)
    get = view.get
    operation = text(get(names.OPERATION))
    kind = _kind(view, operation)
    name = text(get(extra.NAME)) or raw.name
    step = text(get(names.STEP)) or text(get(_STEP_NAMES.get(kind, ""))) or name
    if step is name and operation and kind not in ("llm", "embedding"):
        step = name.removeprefix(f"{operation} ") or name
    error, interrupt = outcome(raw, logs, view)

    facts: dict[str, Any]
    if kind == "llm" or kind == "embedding":
        facts = _call(view, error)
    else:
        facts = _tool(view) if kind == "tool" else _step(view, kind)
        facts["content_captured"] = facts["input"] is not None or facts["output"] is not None
    if get(names.PARTIAL) is True or facts.get("partial"):
        facts["partial"] = True
        error = error or CUT_STREAM
    if names.TAGS in view or extra.TAGS in view:
        facts["tags"] = tuple(dict.fromkeys(strings(get(names.TAGS)) + strings(get(extra.TAGS))))
    if logs:
        facts["logs"] = tuple(logs)
    if (conversation := get(names.CONVERSATION) or get("session.id")) is not None:
        facts["conversation"] = _identifier(conversation)
    if interrupt is not None:
        facts["interrupt"] = interrupt
    if get(names.JUDGE) is True:
        facts["from_judge"] = True
    return _new_span(raw, kind, name, step, error, **facts)


def _kind(view: Attributes, operation: str | None) -> Kind:
    if (given := view.get(names.KIND)) is not None and given in KINDS:
        return cast(Kind, given)
    if operation is not None:
        return _OPERATIONS.get(operation, "other")
    # Early versions of the conventions, and spans written by hand, name no operation.
    if names.TOOL_NAME in view:
        return "tool"
    if names.REQUEST_MODEL in view and any(name in view for name in _SIGNS_OF_A_CALL):
        return "embedding" if "embed" in str(view[names.REQUEST_MODEL]) else "llm"
    return "llm" if names.INPUT_MESSAGES in view and names.OUTPUT_MESSAGES in view else "other"


def _call(view: Attributes, error: str | None) -> dict[str, Any]:
    get = view.get
    asked = view[extra.INPUT] if extra.INPUT in view else messages.last_text(get(names.INPUT_MESSAGES), "user")
    reply = get(extra.REPLY)
    if type(reply) is not Message:
        several = _CHOICES in view and (count(view[_CHOICES]) or 1) > 1
        reply = messages.reply(get(names.OUTPUT_MESSAGES), choices=several)
    said = reply.text if reply else None
    if said == "" and reply and reply.tool_calls:
        said = None
    if said is None:
        said = get(extra.OUTPUT)
    reasons = strings(get(names.FINISH_REASONS))
    facts = _model(view, _usage(view))
    facts["input"], facts["output"], facts["reply"] = asked, said, reply
    facts["lazy_prompt"] = lazy_prompt(view)
    facts["content_captured"] = asked is not None or said is not None or _has_other_content(view, reply)
    facts["response_id"] = text(get(names.RESPONSE_ID))
    facts["finish_reason"] = reasons[0] if reasons else None
    if error is not None and (said or names.TIME_TO_FIRST_CHUNK in view):
        facts["partial"] = True
    if (half := get(extra.STREAM_HALF)) in ("request", "result"):
        facts.update(stream_half=half, stream_ns=int(min(number(get(extra.STREAM_SECONDS)) or 0, 1e6) * 1e9))
    return facts


def _has_other_content(view: Attributes, reply: Message | None) -> bool:
    """For a call with no user text and no reply text. Hidden content still shows roles and the tools' names."""
    if reply and any(call.arguments not in (None, {}) for call in reply.tool_calls):
        return True
    prompt = lazy_prompt(view).get()
    held = (getattr(part, field, None) for message in prompt.messages for part in message.parts for field in _CONTENT)
    return prompt.system is not None or any(held)


def _tool(view: Attributes) -> dict[str, Any]:
    get = view.get
    return {
        "input": view[extra.INPUT] if extra.INPUT in view else guessed(get(names.TOOL_ARGUMENTS)),
        "output": view[extra.OUTPUT] if extra.OUTPUT in view else guessed(get(names.TOOL_RESULT)),
        "tool_call_id": _identifier(get(names.TOOL_CALL_ID)),
    }


def _step(view: Attributes, kind: Kind) -> dict[str, Any]:
    get = view.get
    given, made = get(extra.INPUT), get(extra.OUTPUT)
    if kind == "retrieval" or kind == "memory":
        asked = first_of(view, "gen_ai.retrieval.query.text", "gen_ai.memory.query.text")
        found = loaded(first_of(view, "gen_ai.retrieval.documents", "gen_ai.memory.records"))
        if get(names.OPERATION) in _MEMORY_WRITES:
            # One attribute holds the records that were found or those that were to be stored.
            asked, found = found, None
        given, made = asked if given is None else given, found if made is None else made
    elif kind != "other":
        if given is None and names.INPUT_MESSAGES in view:
            given = messages.last_text(view[names.INPUT_MESSAGES], "user")
        if made is None and names.OUTPUT_MESSAGES in view:
            made = messages.last_text(view[names.OUTPUT_MESSAGES], "assistant")
            if get("gen_ai.output.type") == "json":
                made = guessed(made)
    # The model is named only beside totals, so that they can be priced if no call below reports its own.
    has_totals = names.INPUT_TOKENS in view or "gen_ai.usage.prompt_tokens" in view
    facts = _model(view, _usage(view)) if has_totals else {}
    facts.update(input=given, output=made)
    return facts


def _model(view: Attributes, usage: Usage) -> dict[str, Any]:
    get = view.get
    answered = text(get(names.RESPONSE_MODEL))
    provider = text(get(names.PROVIDER)) or text(get("gen_ai.system"))
    cost = get(names.COST, get("gen_ai.usage.cost"))
    return {
        "model": text(get(names.REQUEST_MODEL)) or answered,
        "response_model": answered,
        "provider": provider and provider.lower(),
        "endpoint": _host(text(get(names.SERVER_ADDRESS))),
        "usage": usage,
        "cost_usd": None if cost is None else number(cost),
    }


def _usage(view: Attributes) -> Usage:
    counts: list[int | None] = []
    for spellings in _USAGE:
        for name in spellings:
            if name in view:
                counts.append(count(view[name]))
                break
        else:
            counts.append(None)
    sent, written, read, stored, reasoning = counts
    if sent is None and written is None:
        return NO_USAGE
    if sent is not None and (cached := (read or 0) + (stored or 0)) > sent:
        # Only an input count that leaves the cache out, as Anthropic's and Bedrock's own do, can be this small.
        sent = count(sent + cached)
    return _new_usage(sent, written, read, stored, reasoning)


def _host(address: str | None) -> str | None:
    if address is None or "/" not in address:
        return address
    try:
        return urlsplit(address).hostname
    except ValueError:
        return None


def _identifier(value: Json) -> str | None:
    return str(value) if type(value) is int else text(value)
