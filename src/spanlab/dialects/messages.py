"""Messages as frameworks shape them. Those that `wire` does not know are first put in the GenAI conventions' shape."""

import base64
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from spanlab.dialects.values import dig, indexed, loaded, shown, text
from spanlab.model import Attributes, Json, Message, Text
from spanlab.wire import read_message, read_messages
from spanlab.wire.shapes import first_of, list_of, object_of, objects_of

Fields = Mapping[str, Json]

_NOT = {"user": ("assistant", "tool", "system"), "assistant": ("user", "tool", "system")}
_LANGCHAIN_ROLES = {
    "human": "user",
    "ai": "assistant",
    "AIMessageChunk": "assistant",
    "system": "system",
    "tool": "tool",
}


def conversation(value: Any) -> tuple[Message, ...]:
    return read_messages([_message(item) for item in _items(value)])


def last_text(value: Any, role: str) -> str | None:
    """The last thing that this role wrote. A tool's result is nobody's text, though some formats call it the user's."""
    others = _NOT[role]
    for item in reversed(_items(value)):
        if type(item) is dict and item.get("role") in others:
            continue
        if (said := _only_text(item, role)) is not None:
            return said
        message = read_message(_message(item), role)
        if message.role == role and (said := message.text) is not None:
            return said
    return None


def reply(value: Any, *, choices: bool = False) -> Message | None:
    """One reply, from a list that holds either a message for each choice or the items of one Responses turn."""
    items = _items(value)
    if len(items) == 1 and (said := _only_text(items[0], "assistant")) is not None:
        return Message("assistant", (Text(said),))
    messages = [read_message(_message(item), "assistant") for item in items]
    if len(messages) > 1 and not choices and any(message.text is None for message in messages):
        return Message("assistant", tuple(part for message in messages for part in message.parts))
    return messages[0] if messages else None


def parts(value: Any) -> list[Json]:
    return [_part(item) for item in _items(value)]


def result_value(value: Json) -> Json:
    """What a tool returned, when it was recorded as content blocks (Bedrock's, or MCP's)."""
    blocks = objects_of(value)
    if not blocks or len(blocks) != len(value):
        return value
    if len(blocks) == 1 and blocks[0].keys() == {"json"}:
        return blocks[0]["json"]
    if all(type(block.get("text")) is str and block.keys() <= {"text", "type"} for block in blocks):
        return Message("tool", tuple(Text(block["text"]) for block in blocks)).text
    return value


def langchain_message(value: Json) -> Fields | None:
    """The fields of a LangChain message, in any of the three ways in which one is serialised."""
    outer = object_of(value)
    fields = object_of(outer.get("kwargs") if "lc" in outer else outer.get("data")) or outer
    return fields if "content" in fields and text(fields.get("type")) in _LANGCHAIN_ROLES else None


def surviving(attributes: Attributes, prefix: str, role: str, content: str) -> list[dict[str, Any]]:
    """Flattened messages, of which the limit on attributes dropped the oldest. The first may have lost its role."""
    kept = indexed(attributes, prefix)
    if not kept or role in kept[0]:
        return kept
    following = kept[1].get(role) if len(kept) > 1 else None
    if f"{prefix}0.{content}" in attributes:
        kept[0][role] = "system" if following == "user" else "user"
    elif f"{prefix}1.{content}" in attributes and following != "user":
        kept[0][role] = "user"
    else:
        del kept[0]
    return kept


def _only_text(item: Json, role: str) -> str | None:
    """A short cut for the commonest message: one part, which is text."""
    if type(item) is dict and item.get("role") == role and "tool_calls" not in item:
        held = item.get("parts")
        if type(held) is list and len(held) == 1 and type(part := held[0]) is dict and part.get("type") == "text":
            return text(shown(part.get("content")))
    return None


def _items(value: Any) -> Sequence[Json]:
    value = loaded(value)
    if isinstance(value, (list, tuple)):
        return value
    # JSON that a limit on attribute length cut short is not something that anyone said.
    return () if value is None or (type(value) is str and value.startswith('[{"')) else (value,)


def _message(value: Json) -> Json:
    if type(value) is not dict:
        is_pair = isinstance(value, (list, tuple)) and len(value) == 2 and type(value[0]) is str
        return {"role": value[0], "content": value[1]} if is_pair else shown(value)
    if "role" not in value and (fields := langchain_message(value)):
        value = {**fields, "role": _LANGCHAIN_ROLES[fields["type"]]}
        if value.get("tool_calls") and type(value["content"]) is list:
            # LangChain lists each call both here and among the provider's own blocks.
            calls = ("tool_use", "tool_call", "function_call")
            value["content"] = [block for block in value["content"] if dig(block, "type") not in calls]
    content = value.get("parts", value.get("content"))
    if not isinstance(content, (list, tuple)):
        return value if shown(content) is content else {"role": value.get("role"), "parts": []}
    content = [_part(item) for item in content]
    if "parts" in value and "tool_calls" not in value and "tool_call_id" not in value:
        return {"role": value.get("role"), "parts": content}
    if any(dig(part, "type") == "tool_call_response" for part in content):
        return {"role": value.get("role"), "parts": content}
    # LiteLLM mixes the conventions' `parts` with OpenAI's fields.
    if "parts" in value:
        return {
            **{key: value[key] for key in value.keys() - {"parts"}},
            "content": read_message({"parts": content}).text,
        }
    return {**value, "content": content}


def _part(value: Json) -> Json:
    if type(value) is not dict:
        return shown(value)
    kind = value.get("type")
    if kind == "text":
        return None if shown(value.get("content", value.get("text"))) is None else value
    if type(kind) is str:
        return _TYPED[kind](value) if kind in _TYPED else value
    for key, convert in _KEYED.items():
        if value.get(key) is not None:
            return convert(object_of(value[key]) or value)
    return value


def _call(fields: Fields) -> Json:
    return {
        "type": "tool_call",
        "id": first_of(fields, "toolCallId", "toolUseId", "id"),
        "name": first_of(fields, "toolName", "name"),
        "arguments": first_of(fields, "input", "args"),
    }


def _result(fields: Fields) -> Json:
    result = first_of(fields, "output", "result", "response", "content")
    if type(result) is dict and result.keys() == {"type", "value"}:
        result = result["value"]
    return _call(fields) | {"type": "tool_call_response", "response": result_value(result)}


def _media(fields: Fields) -> Json:
    mime_type = first_of(fields, "mediaType", "mimeType", "mime_type")
    data = text(first_of(fields, "data", "image", "base64", "file_uri", "fileUri", "url"))
    if data is None:
        return fields
    modality = "image" if fields.get("type") == "image" else None
    where = "uri" if ":" in data[:12] else "content"
    return {"type": "blob", "modality": modality, "mime_type": mime_type, where: data}


def _blob(fields: Fields) -> Json:
    """Its content is base64 in JSON, and bytes in a structured attribute."""
    content = fields.get("content")
    return {**fields, "content": base64.b64encode(content).decode()} if type(content) is bytes else fields


def _bedrock_image(fields: Fields) -> Json:
    data = text(dig(fields, "source", "bytes"))
    kept = None if data == "<replaced>" else data
    return {"type": "blob", "modality": "image", "mime_type": f"image/{fields.get('format')}", "content": kept}


_TYPED: dict[str, Callable[[Fields], Json]] = {
    "tool-call": _call,
    "tool-result": _result,
    "blob": _blob,
    "file": _media,
    "image": _media,
    "tool_call_response": lambda fields: {**fields, "response": result_value(first_of(fields, "response", "result"))},
}
# Gemini and Bedrock name a part by its one field.
_KEYED: dict[str, Callable[[Fields], Json]] = {
    "text": lambda fields: {
        "type": "reasoning" if fields.get("thought") else "text",
        "text": shown(fields.get("text")),
    },
    **dict.fromkeys(("function_call", "functionCall", "toolUse"), _call),
    **dict.fromkeys(("function_response", "functionResponse", "toolResult"), _result),
    **dict.fromkeys(("inline_data", "inlineData", "file_data", "fileData"), _media),
    "image": _bedrock_image,
    "reasoningContent": lambda fields: {**object_of(fields.get("reasoningText")), "type": "reasoning"},
}


def tool_call(call_id: Json, name: Json, arguments: Json) -> Json:
    """A call for a message's `tool_calls`."""
    return {"id": call_id, "name": name, "arguments": shown(arguments)}


def tool_list(value: Any) -> list[Json]:
    """Tool definitions, each of which may be JSON text of its own, and which Gemini groups."""
    tools = [loaded(item) for item in list_of(loaded(value))]
    groups = (first_of(object_of(tool), "function_declarations", "functionDeclarations") or [tool] for tool in tools)
    return [tool for group in groups for tool in list_of(group)]
