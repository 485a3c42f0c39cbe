"""A span's attributes in the GenAI conventions' names, which is what every dialect translates into.

Where the conventions hold JSON text, a view may also hold the parsed value, or a function that makes it when it is
needed. The names below are for facts that the conventions have no attribute for.
"""

from collections.abc import Mapping
from typing import Any

from spanlab.model import Json, Usage
from spanlab.model import attributes as names
from spanlab.wire import read_reply, read_request
from spanlab.wire.shapes import first_of, object_of

type View = dict[str, Any]

INPUT = "spanlab.view.input"
"""The span's `input`, already decoded. Likewise OUTPUT."""
OUTPUT = "spanlab.view.output"
TAGS = "spanlab.view.tags"
"""The framework's own tags, which add to those of `spanlab.context`."""
NAME = "spanlab.view.name"
ERROR = "spanlab.view.error"
"""A failure that the span's status does not show."""
PROMPT = "spanlab.view.prompt"
"""A function that gives the whole Prompt, from a request body that was recorded as it was sent."""
REPLY = "spanlab.view.reply"
STREAM_HALF = "spanlab.view.stream_half"
STREAM_SECONDS = "spanlab.view.stream_seconds"

USAGE = (
    names.INPUT_TOKENS,
    names.OUTPUT_TOKENS,
    names.CACHE_READ_TOKENS,
    names.CACHE_WRITE_TOKENS,
    names.REASONING_TOKENS,
)


def rename(view: View, table: Mapping[str, str]) -> None:
    """Copy each of a dialect's attributes to our name for it. The first value given for a name stays."""
    for theirs, ours in table.items():
        if theirs in view and ours not in view:
            view[ours] = view[theirs]


def fill(view: View, facts: Mapping[str, Any]) -> None:
    for name, value in facts.items():
        if value is not None and name not in view:
            view[name] = value


def fill_usage(view: View, usage: Usage) -> None:
    if usage.known:
        cached = (usage.cache_read_tokens, usage.cache_write_tokens)
        counts = (usage.input_tokens, usage.output_tokens, *cached, usage.reasoning_tokens)
        fill(view, dict(zip(USAGE, counts, strict=True)))


def fill_from_request(view: View, body: Json) -> bool:
    """Take what an OpenAI or Anthropic request body says. False when this is not one."""
    said = first_of(object_of(body), "messages", "input")
    if said is None:
        return False
    fill(view, {names.REQUEST_MODEL: body.get("model"), names.INPUT_MESSAGES: said})
    view[PROMPT] = lambda: read_request(body).prompt
    return True


def fill_from_reply(view: View, body: Json) -> bool:
    """Take what an OpenAI or Anthropic reply body says. False when it holds no message."""
    reply = read_reply(body)
    fill_usage(view, reply.usage)
    facts = {
        REPLY: reply.message,
        names.RESPONSE_MODEL: reply.model,
        names.RESPONSE_ID: reply.id,
        names.FINISH_REASONS: reply.finish_reason,
        names.COST: reply.cost_usd,
    }
    fill(view, facts)
    return reply.message is not None
