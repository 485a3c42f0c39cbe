"""Reads messages and tool definitions, in any of the three providers' formats or the GenAI conventions'."""

from collections.abc import Iterable, Mapping, Sequence

from spanlab.model import Json, Message, Part, Prompt, Reasoning, Text, ToolDefinition, ToolResult
from spanlab.wire.parts import read_part, read_parts, read_result, read_tool_call
from spanlab.wire.shapes import first_of, object_of, objects_of, string_of

_ROLES = {"developer": "system", "human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}
_PLAIN_ROLES = ("system", "user", "assistant")


def read_message(value: Json, role: str = "user") -> Message:
    """One message, or one item of a Responses call. `role` is used when it names none."""
    if not isinstance(value, dict):
        return Message(role, read_parts(value))
    named = string_of(value.get("role"))
    if named is None and (kind := string_of(value.get("type"))) not in (None, "message"):
        part = read_part(value)
        if type(part) is ToolResult or str(kind).endswith(("_output", "_response")):
            role = "tool"
        elif type(part) is not Text:
            role = "assistant"
        return Message(role, () if part is None else (part,))
    if named:
        role = _ROLES.get(named.lower(), named.lower())
    if "parts" in value:
        return Message(role, read_parts(value["parts"]))
    content = value.get("content")
    if role == "tool":
        call_id = string_of(value.get("tool_call_id"))
        return Message(role, (ToolResult(call_id, read_result(content), string_of(value.get("name"))),))
    return Message(role, _assistant_parts(value) if role == "assistant" else read_parts(content))


def read_messages(value: Json, role: str = "user") -> tuple[Message, ...]:
    """A conversation, laid out the same way whatever its format.

    Each tool result is a `tool` message of its own, and the Responses items of one turn are one message.
    """
    messages: list[Message] = []
    turn: list[Part] = []
    after_item = False
    for item in value if isinstance(value, (list, tuple)) else () if value is None else (value,):
        fields = object_of(item)
        if len(fields) == 2 and type(fields.get("content")) is str and fields.get("role") in _PLAIN_ROLES:
            message = Message(fields["role"], (Text(fields["content"]),))
            if not turn and message.role != "assistant":
                messages.append(message)
                continue
        else:
            message = read_message(item, role)
        is_item = "role" not in fields and "type" in fields
        is_turn = message.role == "assistant" and not any(type(part) is ToolResult for part in message.parts)
        if turn and not (is_turn and (is_item or after_item)):
            messages.append(Message("assistant", tuple(turn)))
            turn = []
        if is_turn and (message.parts or is_item):
            turn += message.parts
        else:
            messages += _split_results(message)
        after_item = is_item
    if turn:
        messages.append(Message("assistant", tuple(turn)))
    return tuple(messages)


def read_tool(value: Json) -> ToolDefinition | None:
    """A function offered to the model. None for a tool that the provider runs, such as web search."""
    outer = object_of(value)
    fields = object_of(outer.get("function")) or outer
    name = string_of(fields.get("name"))
    if not name or (outer.get("type") not in (None, "function") and "input_schema" not in fields):
        return None
    schema = first_of(fields, "parameters", "input_schema", "inputSchema", "parameters_json_schema")
    strict = fields.get("strict")
    return ToolDefinition(name, string_of(fields.get("description")), schema, strict if type(strict) is bool else None)


def read_tools(value: Json) -> tuple[ToolDefinition, ...]:
    return tuple(tool for item in objects_of(value) if (tool := read_tool(item)))


def make_prompt(
    messages: Sequence[Message],
    system: Json = None,
    tools: Iterable[ToolDefinition] = (),
    parameters: Mapping[str, Json] | None = None,
) -> Prompt:
    """A Prompt whose system text is `system` (a string or parts) and the system messages that lead `messages`.

    A system message later in the conversation stays where it is, since its place is part of its meaning.
    """
    start = next((index for index, message in enumerate(messages) if message.role != "system"), len(messages))
    texts = [message.text for message in messages[:start]]
    if system is not None and (given := Message("system", read_parts(system)).text) not in texts:
        texts.insert(0, given)
    return Prompt("\n".join(filter(None, texts)) or None, tuple(messages[start:]), tuple(tools), parameters or {})


def _assistant_parts(fields: Mapping[str, Json]) -> tuple[Part, ...]:
    parts: list[Part] = list(read_parts(fields.get("thinking_blocks")))
    if not parts and (thought := string_of(first_of(fields, "reasoning_content", "reasoning"))):
        parts.append(Reasoning(thought))
    calls = objects_of(fields.get("tool_calls")) or objects_of([fields.get("function_call")])
    content = fields.get("content")
    content = content or fields.get("refusal") or object_of(fields.get("audio")).get("transcript") or content
    # Some servers and clients put an empty string beside tool calls where others put null.
    if content or not calls:
        parts += read_parts(content)
    return (*parts, *map(read_tool_call, calls))


def _split_results(message: Message) -> list[Message]:
    results = [Message("tool", (part,)) for part in message.parts if type(part) is ToolResult]
    if not results:
        return [message]
    rest = tuple(part for part in message.parts if type(part) is not ToolResult)
    return [*results, Message("user" if message.role == "tool" else message.role, rest)] if rest else results
