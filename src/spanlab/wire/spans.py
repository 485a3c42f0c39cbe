"""What a model call's span says, from the bytes that were sent and received. The SDK and the gateway both write it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from spanlab.model import Json, attributes
from spanlab.wire.bodies import Api, Reply, Request, read_reply
from spanlab.wire.encodings import LARGEST_BODY
from spanlab.wire.genai import genai_message, genai_messages, genai_tools
from spanlab.wire.shapes import dump_json, first_of, list_of, object_of, parse_json
from spanlab.wire.streams import read_stream

_PROVIDERS = {
    ".openrouter.ai": "openrouter",
    ".openai.azure.com": "azure.ai.openai",
    ".amazonaws.com": "aws.bedrock",
    ".api.groq.com": "groq",
    ".api.deepseek.com": "deepseek",
    ".api.mistral.ai": "mistral_ai",
    ".api.x.ai": "x_ai",
    ".generativelanguage.googleapis.com": "gcp.gemini",
}
_NUMBERS = {
    **{name: name for name in ("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty", "seed")},
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens"), "max_tokens"),
    "n": "choice.count",
}
_LONGEST_QUOTE = 300
# OpenRouter and others send blank lines for as long as the model works, to keep the connection open.
_OPENS_AN_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?\s*+\{").match
_REPLY_FIELDS = frozenset({"choices", "output", "content", "data", "usage"})
_CREDENTIALS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_SHORTEST_KEY = 8
"""Local servers are given dummy keys such as `x` or `ollama`, which are ordinary words in a message."""


@dataclass(frozen=True, slots=True)
class Failure:
    type: str
    message: str


@dataclass(frozen=True, slots=True)
class Outcome:
    """How a call ended. `partial` is a reply that began and did not finish."""

    reply: Reply
    status: int | None = None
    failure: Failure | None = None
    partial: bool = False


def span_name(api: Api, model: str | None) -> str:
    return f"{_operation(api)} {model}" if model else _operation(api)


def call_attributes(api: Api, model: str | None, host: str, port: int | None) -> dict[str, Any]:
    """What is known before the request is built."""
    provider = "anthropic" if api == "messages" else "openai"
    for ending, name in _PROVIDERS.items():
        if f".{host}".endswith(ending):
            provider = name
    found: dict[str, Any] = {
        attributes.OPERATION: _operation(api),
        attributes.PROVIDER: provider,
        attributes.API: api,
        attributes.SERVER_ADDRESS: host,
    }
    if port:
        found[attributes.SERVER_PORT] = port
    if model:
        found[attributes.REQUEST_MODEL] = model
    return found


def request_attributes(request: Request) -> dict[str, Any]:
    prompt = request.prompt
    found: dict[str, Any] = {attributes.INPUT_MESSAGES: _text(genai_messages(prompt.messages))}
    if prompt.system is not None:
        found[attributes.SYSTEM_INSTRUCTIONS] = _text([{"type": "text", "content": prompt.system}])
    if prompt.tools:
        found[attributes.TOOL_DEFINITIONS] = _text(genai_tools(prompt.tools))
    if prompt.parameters:
        found[attributes.PARAMETERS] = _text(prompt.parameters)
        found |= _conventional(prompt.parameters)
    if request.stream:
        found[attributes.REQUEST_STREAM] = True
    return found


def read_outcome(api: Api, status: int | None, body: bytes, stopped_by: Failure | None = None) -> Outcome:
    """`body` is as much of the reply as arrived, and `stopped_by` is why no more was read, if it was not the end."""
    if status is None:
        return Outcome(Reply(), failure=stopped_by)
    if status >= 300:
        reply = read_reply(parse_json(body))
        message = f"HTTP {status}: {reply.error or _quote(body)}".removesuffix(": ")
        return Outcome(Reply(), status, Failure(reply.error_type or str(status), message))
    # Servers that ignore `stream`, or mislabel a stream, are common enough that the body itself decides.
    if streamed := not _OPENS_AN_OBJECT(body):
        reply, whole = read_stream(api, body)
    else:
        parsed = parse_json(body)
        reply, whole = read_reply(parsed), not _REPLY_FIELDS.isdisjoint(object_of(parsed))
    if reply.error is not None:
        return Outcome(reply, status, Failure(reply.error_type or "provider_error", reply.error), partial=streamed)
    if whole:
        return Outcome(reply, status)
    if len(body) > LARGEST_BODY:
        stopped_by = Failure("too_large", f"The reply passed {LARGEST_BODY >> 20} MB, and the rest was not recorded.")
    if stopped_by is None and not (streamed and b"data:" in body):
        return Outcome(reply, status, Failure("unreadable_reply", f"The reply is not a model's: {_quote(body)!r}"))
    failure = stopped_by or Failure("incomplete_stream", "The stream ended before the reply did.")
    return Outcome(replace(reply, finish_reasons=()), status, failure, partial=True)


def without_credentials(message: str, request_headers: Mapping[str, str]) -> str:
    """Some servers quote a refused key, and a key of no known shape would get past redaction."""
    for name in _CREDENTIALS:
        if len(key := request_headers.get(name, "").strip().rpartition(" ")[2]) >= _SHORTEST_KEY:
            message = message.replace(key, "[REDACTED:api-key]")
    return message


def outcome_attributes(outcome: Outcome) -> dict[str, Any]:
    reply, usage = outcome.reply, outcome.reply.usage
    said = zip_longest(reply.messages, reply.finish_reasons[: len(reply.messages)])
    found = {
        attributes.HTTP_STATUS: outcome.status,
        attributes.RESPONSE_MODEL: reply.model,
        attributes.RESPONSE_ID: reply.id,
        attributes.FINISH_REASONS: reply.finish_reasons or None,
        attributes.OUTPUT_MESSAGES: _text([genai_message(*pair) for pair in said]) if reply.messages else None,
        attributes.INPUT_TOKENS: usage.input_tokens,
        attributes.OUTPUT_TOKENS: usage.output_tokens,
        attributes.CACHE_READ_TOKENS: usage.cache_read_tokens,
        attributes.CACHE_WRITE_TOKENS: usage.cache_write_tokens,
        attributes.REASONING_TOKENS: usage.reasoning_tokens,
        attributes.COST: reply.cost_usd,
        attributes.PARTIAL: outcome.partial or None,
        attributes.ERROR_TYPE: outcome.failure and outcome.failure.type,
    }
    return {name: value for name, value in found.items() if value is not None}


def _operation(api: Api) -> str:
    return "embeddings" if api == "embeddings" else "chat"


def _conventional(parameters: Mapping[str, Json]) -> dict[str, Any]:
    """The parameters that the conventions name, so that other tools show them too."""
    found: dict[str, Any] = {
        attributes.REQUEST_PREFIX + _NUMBERS[name]: value
        for name, value in parameters.items()
        if name in _NUMBERS and type(value) in (int, float) and abs(value) < 2**63
    }
    if stop := first_of(parameters, "stop", "stop_sequences"):
        found[f"{attributes.REQUEST_PREFIX}stop_sequences"] = tuple(map(str, list_of(stop) or [stop]))
    shape = parameters.get("response_format") or object_of(parameters.get("text")).get("format")
    if object_of(shape).get("type") in ("json_object", "json_schema"):
        found["gen_ai.output.type"] = "json"
    return found


def _text(value: Json) -> str:
    return dump_json(value).decode()


def _quote(body: bytes) -> str:
    """The start of a body that is not JSON, such as a proxy's page. A word that is cut could be part of a key."""
    body = body.lstrip()
    words = body[:_LONGEST_QUOTE].decode(errors="replace").split()
    return " ".join(words if len(body) <= _LONGEST_QUOTE else [*words[:-1], "..."])
