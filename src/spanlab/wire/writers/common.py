"""What the three formats write alike."""

import time
import uuid
from collections.abc import Container

from spanlab.model import Json, Media, Message, Prompt, ToolCall, Usage, as_text
from spanlab.wire.bodies import Reply
from spanlab.wire.shapes import object_of, objects_of

_MEANINGS = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"), "length"),
    # Other limits, which cut a reply short just the same.
    **dict.fromkeys(("max_messages", "reasoning_deadline_exceeded", "server_timeout"), "length"),
    **dict.fromkeys(("content_filter", "content-filter"), "content_filter"),
    "refusal": "refusal",
}
NOTHING = Message("assistant")


def finish_of(message: Message, reason: str | None) -> str:
    """Why a reply ended, in Chat Completions' words or `refusal`, from whatever a provider or framework called it."""
    return _MEANINGS.get((reason or "").lower()) or ("tool_calls" if message.tool_calls else "stop")


def new_id(prefix: str) -> str:
    return f"{prefix}{uuid.uuid4().hex[:24]}"


def reply_head(reply: Reply, id_prefix: str, time_field: str) -> Json:
    return {"id": reply.id or new_id(id_prefix), "model": reply.model or "", time_field: int(time.time())}


def custom_tools(prompt: Prompt) -> Container[str]:
    """The names of OpenAI's tools that take free text. A call of one has a type of its own."""
    offered = (tool for tool in objects_of(prompt.parameters.get("tools")) if tool.get("type") == "custom")
    return [as_text(object_of(tool.get("custom", tool)).get("name")) for tool in offered]


def arguments_text(call: ToolCall) -> str:
    return "{}" if call.arguments is None else as_text(call.arguments)


def result_content(result: Json) -> Json:
    """A tool's result as text, unless it was sent as a list of parts, as a screenshot is."""
    kinds: tuple[str, ...] = ("text", "image", "document", "search_result", "tool_reference", "browser_state")
    kinds += ("image_url", "input_text", "input_image", "input_file")
    is_parts = isinstance(result, list) and all(isinstance(item, dict) and item.get("type") in kinds for item in result)
    return result if is_parts and result else as_text(result)


def uri_of(media: Media) -> str:
    return media.uri or f"data:{media.mime_type or 'application/octet-stream'};base64,{media.data or ''}"


def openai_usage(usage: Usage, sent: str, written: str) -> Json:
    """None when the counts are unknown, so that they do not turn into zeros."""
    if not usage.known:
        return None
    return {
        f"{sent}_tokens": usage.input_tokens or 0,
        f"{written}_tokens": usage.output_tokens or 0,
        "total_tokens": usage.total_tokens,
        f"{sent}_tokens_details": {
            "cached_tokens": usage.cache_read_tokens or 0,
            "cache_write_tokens": usage.cache_write_tokens or 0,
        },
        f"{written}_tokens_details": {"reasoning_tokens": usage.reasoning_tokens or 0},
    }
