"""LiteLLM's two loggers. Under an open span the first writes on that span, so each call overwrites the last."""

import re

from spanlab.dialects import messages
from spanlab.dialects import view as extra
from spanlab.dialects.values import indexed, literal, strings, text
from spanlab.dialects.view import View, fill, fill_usage
from spanlab.model import Message, RawSpan
from spanlab.model import attributes as names
from spanlab.wire import read_tool_call, read_usage

# The first logger has these counts only inside the `repr` of its usage object.
_DETAILS = {
    names.CACHE_READ_TOKENS: re.compile(r"cached_tokens(?:': |=)([0-9]{1,12})"),
    names.CACHE_WRITE_TOKENS: re.compile(r"cache_creation(?:_input)?_tokens(?:': |=)([0-9]{1,12})"),
    names.REASONING_TOKENS: re.compile(r"reasoning_tokens(?:': |=)([0-9]{1,12})"),
}
_RAW_USAGE = re.compile(r"(llm\.\w+\.)usage")


def translate(view: View, raw: RawSpan) -> None:
    # The operation may be LiteLLM's own function, such as `acompletion`.
    operation = text(view.get(names.OPERATION)) or text(view.get("llm.request.type")) or ""
    if "embedding" in operation:
        view[names.KIND] = "embedding"
    elif operation.endswith(("completion", "responses", "messages", "generate_content")):
        view[names.KIND] = "llm"
    elif not operation:
        _raw_request(view)
    if usage := text(view.get("metadata.usage_object")):
        fill(view, {name: match[1] for name, pattern in _DETAILS.items() if (match := pattern.search(usage))})
    if view.get("litellm.cache_hit") is True:
        # LiteLLM answered from its own cache, so no provider charged for these tokens.
        view[names.COST] = 0.0
    if "gen_ai.prompt.0.content" in view:
        fill(view, {names.INPUT_MESSAGES: indexed(view, "gen_ai.prompt.")})
    if "gen_ai.completion.0.content" in view:
        fill(view, {names.OUTPUT_MESSAGES: indexed(view, "gen_ai.completion.")[:1]})
    if "gen_ai.completion.0.function_call.name" in view:
        _add_tool_calls(view, overwritten=raw.scope.name != "litellm")


def _raw_request(view: View) -> None:
    """`raw_gen_ai_request` has the provider's reply, field by field. It is all that is left of an overwritten call."""
    prefix = next((match[1] for key in view if (match := _RAW_USAGE.fullmatch(key))), None)
    if prefix and (usage := read_usage(literal(view[f"{prefix}usage"]))).known:
        view[names.KIND] = "embedding" if f"{prefix}data" in view else "llm"
        fill_usage(view, usage)
        fill(view, {names.RESPONSE_ID: view.get(f"{prefix}id"), names.RESPONSE_MODEL: view.get(f"{prefix}model")})


def _add_tool_calls(view: View, overwritten: bool) -> None:
    """The first logger leaves them out of the reply, and numbers them as if each were a choice."""
    reply = messages.reply(view.get(names.OUTPUT_MESSAGES)) or Message("assistant")
    left_by_an_earlier_call = overwritten and reply.text and strings(view.get(names.FINISH_REASONS)) == ["stop"]
    if not (reply.tool_calls or left_by_an_earlier_call):
        calls = (
            read_tool_call({"name": call["function_call.name"], "arguments": call.get("function_call.arguments")})
            for call in indexed(view, "gen_ai.completion.")
            if "function_call.name" in call
        )
        view[extra.REPLY] = Message("assistant", (*reply.parts, *calls))
