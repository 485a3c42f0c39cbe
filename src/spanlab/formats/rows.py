"""Reads plain rows of prompts and outputs as model calls in the GenAI conventions."""

import json
from typing import Any

from spanlab.formats import flat, values
from spanlab.formats.intake import Intake
from spanlab.formats.loose import Fields, amount
from spanlab.model import KINDS, Json, RawSpan, as_text
from spanlab.model import attributes as names
from spanlab.wire import Outcome, outcome_attributes, read_reply

_PROMPTS = ("prompt", "input", "question", "query", "userprompt")
_OUTPUTS = ("output", "response", "completion", "answer")
_COUNTS = {
    names.INPUT_TOKENS: ("inputtokens", "prompttokens"),
    names.OUTPUT_TOKENS: ("outputtokens", "completiontokens"),
}


def is_row(fields: Fields) -> bool:
    return fields.has("prompt", "messages") or (fields.has(*_PROMPTS) and fields.has(*_OUTPUTS))


def read_row(given: dict[str, Json], defaults: flat.Defaults, intake: Intake) -> RawSpan:
    """A row with neither a prompt nor an output is kept as a span of no kind."""
    values.check_nesting(given, levels_above=1)
    fields = Fields(given)
    name, kind = as_text(fields.take("name")), as_text(given.get("kind")).lower()
    messages, output = fields.take("messages"), fields.take(*_OUTPUTS)
    # Beside messages, a prompt is left to become an attribute.
    prompt = messages or fields.take(*_PROMPTS)
    attributes: dict[str, Any] = {}
    if kind in KINDS and kind != "llm":
        attributes = {names.KIND: kind, names.INPUT: _json(prompt), names.OUTPUT: _json(output)}
    elif prompt is not None or output is not None:
        if output is None and _ends_with_reply(messages):
            prompt, output = messages[:-1], messages[-1]
        attributes = _call(fields, prompt, output)
        name = name or f"chat {attributes.get(names.REQUEST_MODEL, '')}".strip()
    return flat.span_of(given, fields, name or "row", attributes, defaults, intake)


def _ends_with_reply(messages: Json) -> bool:
    """As a row of a chat log or of a fine-tuning file does."""
    last = messages[-1] if type(messages) is list and len(messages) > 1 else None
    return type(last) is dict and last.get("role") == "assistant"


def _call(fields: Fields, prompt: Json, output: Json) -> dict[str, Any]:
    """The output may be a provider's whole reply, and `usage` a provider's, with its cached tokens."""
    attributes: dict[str, Any] = {names.OPERATION: "chat"}
    if model := fields.take("model", "modelname"):
        attributes[names.REQUEST_MODEL] = as_text(model)
    if provider := fields.take("provider"):
        attributes[names.PROVIDER] = as_text(provider)
    if system := fields.take("systemprompt", "system"):
        attributes[names.SYSTEM_INSTRUCTIONS] = _json([{"type": "text", "content": as_text(system)}])
    if prompt is not None:
        attributes[names.INPUT_MESSAGES] = _messages(prompt, "user")
    if output is not None:
        attributes[names.OUTPUT_MESSAGES] = _messages(output, "assistant")
    usage = values.members(fields.take("usage"), "usage")
    body = output if type(output) is dict and "model" in output and output.keys() & {"choices", "usage"} else {}
    if body or usage:
        attributes |= outcome_attributes(Outcome(read_reply({"usage": usage, **body})))
    for attribute, spellings in _COUNTS.items():
        count = fields.take(*spellings) if fields.has(*spellings) else Fields(usage).take(*spellings)
        if count not in (None, "") and attribute not in attributes:
            attributes[attribute] = values.whole(count, "a token count", values.INT64_END)
    if (cost := fields.take("costusd")) not in (None, ""):
        attributes[names.COST] = float(amount(cost, "the cost"))
    return attributes


def _messages(value: Json, role: str) -> str:
    """Messages stay as their provider wrote them, which the dialects read. Any other value is one message's text."""
    listed = value if type(value) is list else [value]
    if listed and all(type(message) is dict and "role" in message for message in listed):
        return _json(listed)
    return _json([{"role": role, "parts": [{"type": "text", "content": as_text(value)}]}])


def _json(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)
