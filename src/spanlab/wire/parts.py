"""Reads the parts of a message. The formats' type names do not clash, so one table serves them all."""

from collections.abc import Callable, Mapping

from spanlab.model import Json, Media, OtherPart, Part, Reasoning, Text, ToolCall, ToolResult, as_text
from spanlab.wire.shapes import first_of, list_of, object_of, parse_json, string_of

Fields = Mapping[str, Json]


def read_parts(content: Json) -> tuple[Part, ...]:
    """The parts in a message's `content` or `parts`: a string, one part or a list of them."""
    if isinstance(content, str):
        return (Text(content),)
    if content is None:
        return ()
    items = content if isinstance(content, (list, tuple)) else (content,)
    return tuple([part for item in items if (part := read_part(item)) is not None])


def read_part(value: Json) -> Part | None:
    """None for a part that holds nothing, such as text that was not captured."""
    if not isinstance(value, dict):
        return None if value is None else Text(as_text(value))
    kind = string_of(value.get("type")) or ("text" if "text" in value else "unknown")
    read = _READERS.get(kind)
    return read(value) if read else OtherPart(kind, value)


def read_arguments(value: Json) -> Json:
    """A tool call's arguments as an object. Text that is not a JSON object stays as the model wrote it."""
    if not isinstance(value, str):
        return value
    if not value or value.isspace():
        return {}
    parsed = parse_json(value)
    return parsed if isinstance(parsed, dict) else value


def read_result(value: Json) -> Json:
    """A tool's result. A list of text parts is its text, since that is how some clients send any string."""
    if isinstance(value, list) and value and all(_is_text_part(item) for item in value):
        return "\n".join(item["text"] for item in value)
    return value


def read_tool_call(fields: Fields) -> ToolCall:
    call = object_of(first_of(fields, "function", "custom")) or fields
    return ToolCall(
        string_of(first_of(fields, "call_id", "id")),
        as_text(call.get("name")),
        read_arguments(first_of(call, "arguments", "input", "args")),
    )


def media_at(modality: str, uri: str | None, mime_type: str | None = None) -> Media:
    """Media at a URI. A base64 `data:` URI is inline data."""
    if uri and uri.startswith("data:"):
        head, marker, data = uri.partition(";base64,")
        if marker:
            return Media(modality, head[5:] or mime_type, data=data)
    return Media(modality, mime_type, uri=uri)


def _is_text_part(item: Json) -> bool:
    return isinstance(item, dict) and item.get("type") in _TEXT_TYPES and isinstance(item.get("text"), str)


def _text(fields: Fields) -> Text | None:
    text = first_of(fields, "content", "text", "refusal")
    return None if text is None else Text(as_text(text))


def _reasoning(fields: Fields) -> Reasoning | None:
    text = fields.get("content") or first_of(fields, "thinking", "text", "summary")
    if not isinstance(text, str):
        text = "\n\n".join(as_text(object_of(item).get("text")) for item in list_of(text))
    signature = string_of(first_of(fields, "signature", "encrypted_content")) or None
    return Reasoning(text, signature) if text or signature else None


def _tool_result(fields: Fields) -> ToolResult:
    return ToolResult(
        string_of(first_of(fields, "tool_use_id", "call_id", "id")),
        read_result(first_of(fields, "response", "result", "content", "output")),
        string_of(fields.get("name")),
    )


def _genai_media(fields: Fields) -> Media:
    mime_type = string_of(first_of(fields, "mime_type", "media_type"))
    family = (mime_type or "").partition("/")[0]
    modality = string_of(fields.get("modality")) or (family if family in ("image", "audio", "video") else "document")
    if uri := string_of(fields.get("uri")):
        return media_at(modality, uri, mime_type)
    return Media(modality, mime_type, data=string_of(first_of(fields, "content", "data")))


def _openai_image(fields: Fields) -> Part:
    image = fields.get("image_url")
    url = string_of(image) or string_of(object_of(image).get("url"))
    return media_at("image", url) if url else OtherPart(fields["type"], fields)


def _openai_audio(fields: Fields) -> Media:
    audio = object_of(fields.get("input_audio"))
    encoding = string_of(audio.get("format"))
    return Media("audio", encoding and f"audio/{encoding}", data=string_of(audio.get("data")))


def _openai_file(fields: Fields) -> Part:
    url = string_of(first_of(object_of(fields.get("file")) or fields, "file_data", "file_url"))
    return media_at("document", url) if url else OtherPart(fields["type"], fields)


def _anthropic_media(fields: Fields) -> Part:
    source = object_of(fields.get("source"))
    modality = "image" if fields["type"] == "image" else "document"
    if source.get("type") == "base64":
        return Media(modality, string_of(source.get("media_type")), data=string_of(source.get("data")))
    if source.get("type") == "url":
        return media_at(modality, string_of(source.get("url")))
    return OtherPart(fields["type"], fields)


_TEXT_TYPES = ("text", "input_text", "output_text")
_READERS: dict[str, Callable[[Fields], Part | None]] = {
    **dict.fromkeys((*_TEXT_TYPES, "refusal"), _text),
    **dict.fromkeys(("reasoning", "thinking"), _reasoning),
    **dict.fromkeys(("tool_call", "tool_use", "function", "function_call", "custom_tool_call"), read_tool_call),
    **dict.fromkeys(
        ("tool_call_response", "tool_result", "function_call_output", "custom_tool_call_output"), _tool_result
    ),
    **dict.fromkeys(("blob", "binary", "uri"), _genai_media),
    **dict.fromkeys(("image_url", "input_image"), _openai_image),
    **dict.fromkeys(("file", "input_file"), _openai_file),
    **dict.fromkeys(("image", "document"), _anthropic_media),
    "input_audio": _openai_audio,
}
