"""Writes messages and tools as the JSON of the OpenTelemetry GenAI conventions. `read_messages` reads it back."""

from collections.abc import Iterable

from spanlab.model import Json, Media, Message, Part, Reasoning, Text, ToolCall, ToolDefinition, ToolResult
from spanlab.wire.shapes import present


def genai_message(message: Message, finish_reason: str | None = None) -> Json:
    written = {"role": message.role, "parts": [genai_part(part) for part in message.parts]}
    if finish_reason is not None:
        written["finish_reason"] = finish_reason
    return written


def genai_messages(messages: Iterable[Message]) -> Json:
    return [genai_message(message) for message in messages]


def genai_tools(tools: Iterable[ToolDefinition]) -> Json:
    return [{"type": "function", **tool_fields(tool)} for tool in tools]


def tool_fields(tool: ToolDefinition) -> dict[str, Json]:
    """The fields that the conventions and both of OpenAI's APIs give a function."""
    return present(name=tool.name, description=tool.description, parameters=tool.parameters, strict=tool.strict)


def genai_part(part: Part) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "content": part.text}
    if isinstance(part, ToolCall):
        return {"type": "tool_call", "id": part.id, "name": part.name, "arguments": part.arguments}
    if isinstance(part, ToolResult):
        return present(type="tool_call_response", id=part.id, name=part.name) | {"response": part.result}
    if isinstance(part, Reasoning):
        return present(type="reasoning", content=part.text, signature=part.signature)
    if isinstance(part, Media):
        kind = "blob" if part.uri is None else "uri"
        return present(type=kind, modality=part.modality, mime_type=part.mime_type, content=part.data, uri=part.uri)
    return part.value if isinstance(part.value, dict) else {"type": part.type, "content": part.value}
