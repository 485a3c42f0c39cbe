"""Reads whole request and reply bodies."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from spanlab.model import NO_USAGE, Json, Message, Prompt, Usage, as_text
from spanlab.wire.messages import make_prompt, read_message, read_messages, read_tool, read_tools
from spanlab.wire.shapes import first_of, list_of, object_of, objects_of, string_of
from spanlab.wire.usage import read_cost, read_usage

type Api = Literal["chat", "responses", "messages", "embeddings"]

PATHS: Mapping[Api, str] = {
    "chat": "/chat/completions",
    "responses": "/responses",
    "messages": "/messages",
    "embeddings": "/embeddings",
}
_NOT_PARAMETERS = frozenset({"model", "messages", "input", "system", "instructions", "tools"})
_INCOMPLETE = {"max_output_tokens": "length"}


@dataclass(frozen=True, slots=True)
class Request:
    """`prompt.parameters` has the body's other fields, and under `tools` the tools that the provider runs itself."""

    model: str | None = None
    prompt: Prompt = field(default_factory=Prompt)

    @property
    def stream(self) -> bool:
        return self.prompt.parameters.get("stream") is True


@dataclass(frozen=True, slots=True)
class Reply:
    """`messages` has one message for each choice, and `finish_reasons` their reasons as the provider named them."""

    messages: tuple[Message, ...] = ()
    finish_reasons: tuple[str, ...] = ()
    usage: Usage = NO_USAGE
    model: str | None = None
    id: str | None = None
    cost_usd: float | None = None
    error: str | None = None
    """The provider's message, when the body reports a failure."""
    error_type: str | None = None

    @property
    def message(self) -> Message | None:
        return self.messages[0] if self.messages else None

    @property
    def finish_reason(self) -> str | None:
        return self.finish_reasons[0] if self.finish_reasons else None


def api_of(path: str) -> Api | None:
    """The kind of model call that a POST to this URL path makes, if it makes one."""
    path = path.rstrip("/")
    for api, ending in PATHS.items():
        if path.endswith(ending):
            # OpenAI's Assistants API keeps a thread's messages under a path that ends the same way.
            return None if api == "messages" and "/threads/" in path else api
    return None


def read_request(body: Json) -> Request:
    """A parsed request body of any of the APIs. The texts of an embeddings request are user messages."""
    fields = object_of(body)
    parameters = {name: value for name, value in fields.items() if name not in _NOT_PARAMETERS}
    offered = objects_of(fields.get("tools"))
    tools = read_tools(offered)
    if len(tools) < len(offered):
        parameters["tools"] = [tool for tool in offered if read_tool(tool) is None]
    said = first_of(fields, "messages", "input")
    if isinstance(said, list) and said and isinstance(said[0], (int, list)):
        # Token ids in place of text.
        said = [as_text(tokens) for tokens in (said if isinstance(said[0], list) else [said])]
    system = first_of(fields, "system", "instructions")
    return Request(string_of(fields.get("model")), make_prompt(read_messages(said), system, tools, parameters))


def read_reply(body: Json) -> Reply:
    """A parsed reply body of any of the APIs, or an error body."""
    fields = object_of(body)
    error = fields.get("error")
    messages: tuple[Message, ...] = ()
    reasons: list[Json] = []
    if choices := objects_of(fields.get("choices")):
        said = [first_of(choice, "message", "delta", "text") for choice in choices]
        messages = tuple(read_message(message, "assistant") for message in said)
        reasons = [
            "refusal" if object_of(message).get("refusal") else choice.get("finish_reason")
            for choice, message in zip(choices, said, strict=True)
        ]
        error = error or next(filter(None, (choice.get("error") for choice in choices)), None)
    elif isinstance(output := fields.get("output"), list):
        parts = tuple(part for item in output for part in read_message(item, "assistant").parts)
        messages = (Message("assistant", parts),) if parts else ()
        reasons = [_responses_reason(fields, messages)]
    elif "content" in fields:
        messages = (read_message(fields, "assistant"),)
        reasons = [fields.get("stop_reason")]
    if not error and "error" in reasons:
        error = "The provider ended the reply with an error, and did not say which."
    return Reply(
        messages,
        tuple(reason for reason in reasons if isinstance(reason, str)),
        read_usage(usage := fields.get("usage")),
        string_of(fields.get("model")) or None,
        string_of(fields.get("id")) or None,
        read_cost(usage),
        _error_message(error) if error else None,
        as_text(first_of(object_of(error), "code", "type")) or None,
    )


def _error_message(error: Json) -> str:
    """OpenRouter says only "Provider returned error", and passes on that provider's own words in `metadata`."""
    details = object_of(error)
    message, raw = as_text(details.get("message") or error), object_of(details.get("metadata")).get("raw")
    return f"{message}: {as_text(raw)}" if raw else message


def _responses_reason(fields: Mapping[str, Json], messages: tuple[Message, ...]) -> str | None:
    """The Responses API has a status in place of a finish reason. It is put in Chat Completions' words."""
    match fields.get("status"):
        case "incomplete":
            reason = string_of(object_of(fields.get("incomplete_details")).get("reason")) or "length"
            return _INCOMPLETE.get(reason, reason)
        case "failed" | "cancelled":
            return "error"
        case "completed" | None if messages:
            blocks = (block for item in objects_of(fields["output"]) for block in list_of(item.get("content")))
            if any(object_of(block).get("type") == "refusal" for block in blocks):
                return "refusal"
            return "tool_calls" if messages[0].tool_calls else "stop"
    return None
