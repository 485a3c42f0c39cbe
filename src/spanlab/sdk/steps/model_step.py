"""What `@llm` records: a function's arguments and result, read as a model call."""

from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson
from opentelemetry.context import Context
from opentelemetry.trace import Span

from spanlab.model import Json, Message, Text, as_text
from spanlab.model import attributes as names
from spanlab.model.signatures import signature_of
from spanlab.sdk.scope import Tags, current_scope, with_scope
from spanlab.sdk.serialising import to_json
from spanlab.sdk.spans import content
from spanlab.sdk.steps.enclosing import EnclosingCall
from spanlab.sdk.steps.step import Step

_PROMPTS = ("messages", "prompt", "input", "question", "query", "text")
_SYSTEM = ("system", "system_prompt", "instructions")
_SETTINGS = ("temperature", "top_p", "top_k", "max_tokens", "seed")

_paid_for: OrderedDict[object, None] = OrderedDict()
"""The latest replies that `@llm` functions are known to have had from a model."""
_REPLIES_KEPT = 10_000
_UNIQUE_ID = 20
"""Characters. Local servers and stubs have short ids, which they repeat."""


def default_model(function: Callable[..., Any]) -> str | None:
    with suppress(KeyError, TypeError, ValueError):
        default = signature_of(function).parameters["model"].default
        return default if isinstance(default, str) else None
    return None


class ModelStep(Step):
    def __init__(self, name: str, tags: Tags, model: str | None = None, provider: str | None = None) -> None:
        super().__init__("llm", name, tags)
        known = {names.REQUEST_MODEL: model, names.PROVIDER: provider}
        self.attributes |= {key: value for key, value in known.items() if value}

    def named(self, attributes: Mapping[str, Any]) -> str:
        return f"chat {attributes.get(names.REQUEST_MODEL) or self.name}"

    def record(self, span: Span, result: object, inside: Context) -> None:
        found, call = self.output(result), current_scope(inside).call
        if call is not None and _from_a_cache(self, span, result, found, call):
            call.make_a_step()
            found = content(names.OUTPUT, result)
        span.set_attributes(found)

    def inside(self, span: Span, within: Context | None = None) -> Context:
        scope = replace(current_scope(within), call=EnclosingCall(span, self.name))
        return with_scope(scope, super().inside(span, within))

    def input(self, value: object) -> Mapping[str, Any]:
        from spanlab import wire

        arguments: Json = orjson.loads(to_json(value))
        if not isinstance(arguments, dict):
            arguments = {"prompt": arguments}
        found = {names.REQUEST_PREFIX + key: arguments[key] for key in _SETTINGS if arguments.get(key) is not None}
        if isinstance(model := arguments.pop("model", None), str):
            found[names.REQUEST_MODEL] = model
        if system := next((arguments.pop(key) for key in _SYSTEM if arguments.get(key)), None):
            found |= content(names.SYSTEM_INSTRUCTIONS, [wire.genai_part(Text(as_text(system)))])
        if tools := wire.read_tools(arguments.pop("tools", None)):
            found |= content(names.TOOL_DEFINITIONS, wire.genai_tools(tools))
        if arguments:
            prompt = next((arguments[key] for key in _PROMPTS if key in arguments), next(iter(arguments.values())))
            is_conversation = isinstance(prompt, list) and all(isinstance(item, dict) for item in prompt)
            messages = wire.read_messages(prompt) if is_conversation else [Message("user", (Text(as_text(prompt)),))]
            found |= content(names.INPUT_MESSAGES, wire.genai_messages(messages))
        return found

    def output(self, value: object) -> Mapping[str, Any]:
        from spanlab import wire

        if isinstance(value, Iterator | AsyncIterator):
            return {}  # a stream, which is the caller's to read
        result: Json = orjson.loads(to_json(value))
        reply = wire.read_reply(result)
        usage = reply.usage
        facts = {
            names.RESPONSE_MODEL: reply.model,
            names.RESPONSE_ID: reply.id,
            names.FINISH_REASONS: [reply.finish_reason] if reply.finish_reason else None,
            names.INPUT_TOKENS: usage.input_tokens,
            names.OUTPUT_TOKENS: usage.output_tokens,
            names.CACHE_READ_TOKENS: usage.cache_read_tokens,
            names.CACHE_WRITE_TOKENS: usage.cache_write_tokens,
            names.REASONING_TOKENS: usage.reasoning_tokens,
            names.COST: reply.cost_usd,
        }
        found: dict[str, Any] = {key: fact for key, fact in facts.items() if fact is not None}
        if result is not None:
            message = reply.message or _message(result)
            found |= content(names.OUTPUT_MESSAGES, [wire.genai_message(message, reply.finish_reason)])
        return found


def _from_a_cache(step: Step, span: Span, result: object, found: Mapping[str, Any], call: EnclosingCall) -> bool:
    """A reply is known by its id or, when it has none, as what this function's traced call gave for this prompt."""
    if reply_id := found.get(names.RESPONSE_ID):
        reply: object = hash((reply_id, found.get(names.OUTPUT_MESSAGES)))
    else:
        reply = step, hash((getattr(span, "attributes", {}).get(names.INPUT_MESSAGES), to_json(result)))
    if not call.holds_a_call and reply in _paid_for:
        return True
    if call.holds_a_call or len(reply_id or "") >= _UNIQUE_ID:
        if len(_paid_for) >= _REPLIES_KEPT:
            _paid_for.popitem(last=False)
        _paid_for[reply] = None
    return False


def _message(result: Json) -> Message:
    from spanlab import wire

    if isinstance(result, dict) and "role" in result:
        return wire.read_message(result)
    return Message("assistant", (Text(as_text(result)),))
