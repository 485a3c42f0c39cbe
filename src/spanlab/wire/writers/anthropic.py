"""Anthropic Messages."""

from collections.abc import Iterator

from spanlab.model import (
    Json,
    Media,
    OtherPart,
    Part,
    Prompt,
    Reasoning,
    Text,
    ToolCall,
    ToolDefinition,
    ToolResult,
    Usage,
    as_text,
)
from spanlab.wire.bodies import Reply
from spanlab.wire.shapes import present
from spanlab.wire.writers import common

_OWN_REASONS = (
    "stop_sequence",
    "pause_turn",
    "compaction",
    "server_timeout",
    "model_context_window_exceeded",
    "schema_enforcement_failed",
)
_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}


def conversation(prompt: Prompt) -> Json:
    messages: list[Json] = []
    after_result = False
    for message in prompt.messages:
        role = "user" if message.role == "tool" else message.role
        # The API refuses thinking that it did not sign.
        blocks = [_block(part) for part in message.parts if not isinstance(part, Reasoning) or part.signature]
        if after_result and role == "user":
            # The results of one turn's calls must come in one message.
            messages[-1]["content"] += blocks
        else:
            plain = len(message.parts) == 1 and isinstance(message.parts[0], Text) and message.role != "tool"
            messages.append({"role": role, "content": message.text if plain else blocks})
        after_result = message.role == "tool"
    return present(system=prompt.system, messages=messages)


def tool(definition: ToolDefinition) -> Json:
    schema = definition.parameters or {"type": "object"}
    return present(
        name=definition.name, description=definition.description, input_schema=schema, strict=definition.strict
    )


def body(reply: Reply, _asked: Prompt) -> Json:
    message, reason = reply.message or common.NOTHING, reply.finish_reason
    return {
        "id": reply.id or common.new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": reply.model or "",
        "content": [_block(part) for part in message.parts],
        "stop_reason": reason if reason in _OWN_REASONS else _REASONS.get(common.finish_of(message, reason), "refusal"),
        "stop_sequence": None,
        "usage": _usage(reply.usage),
    }


def events(whole: Json, *, cut: bool) -> Iterator[Json]:
    usage = whole["usage"] | {"output_tokens": 0}
    yield {"type": "message_start", "message": whole | {"content": [], "stop_reason": None, "usage": usage}}
    for index, block in enumerate(whole["content"]):
        empty, deltas = _pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        if not cut or index + 1 < len(whole["content"]):
            yield {"type": "content_block_stop", "index": index}
    if not cut:
        stop = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": stop, "usage": whole["usage"]}
        yield {"type": "message_stop"}


def error_event(message: str, code: str) -> Json:
    return {"type": "error", "error": {"type": code, "message": message}}


def _block(part: Part) -> Json:
    match part:
        case Text(text):
            return {"type": "text", "text": text}
        case Reasoning(text, signature):
            return {"type": "thinking", "thinking": text, "signature": signature or ""}
        case ToolCall(call_id, name, arguments):
            given = arguments if isinstance(arguments, dict) else {}
            return {"type": "tool_use", "id": call_id or common.new_id("toolu_"), "name": name, "input": given}
        case ToolResult(call_id, result):
            return {"type": "tool_result", "tool_use_id": call_id, "content": common.result_content(result)}
        case Media(modality, mime_type, data, uri):
            source = {"type": "url", "url": uri} if uri else {"type": "base64", "media_type": mime_type, "data": data}
            return {"type": "image" if modality == "image" else "document", "source": source}
        case OtherPart(kind, value):
            return value if isinstance(value, dict) else {"type": kind}


def _pieces(block: Json) -> tuple[Json, list[Json]]:
    """The fields that a block starts without, and the deltas that fill them."""
    match block.get("type"):
        case "text":
            return {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
        case "thinking":
            thought = {"type": "thinking_delta", "thinking": block["thinking"]}
            signature = {"type": "signature_delta", "signature": block["signature"]}
            return {"thinking": "", "signature": ""}, [thought, signature]
        case "tool_use":
            return {"input": {}}, [{"type": "input_json_delta", "partial_json": as_text(block["input"])}]
    return {}, []


def _usage(usage: Usage) -> Json:
    """The clients need both counts, so unknown ones are written as zero."""
    cached = (usage.cache_read_tokens or 0) + (usage.cache_write_tokens or 0)
    return present(
        input_tokens=max((usage.input_tokens or 0) - cached, 0),
        output_tokens=usage.output_tokens or 0,
        cache_read_input_tokens=usage.cache_read_tokens,
        cache_creation_input_tokens=usage.cache_write_tokens,
        output_tokens_details=None if usage.reasoning_tokens is None else {"thinking_tokens": usage.reasoning_tokens},
    )
