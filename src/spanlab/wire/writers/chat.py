"""OpenAI Chat Completions."""

from collections.abc import Container, Iterator
from itertools import zip_longest

from spanlab.model import (
    Json,
    Media,
    Message,
    OtherPart,
    Part,
    Prompt,
    Reasoning,
    Text,
    ToolCall,
    ToolDefinition,
    ToolResult,
)
from spanlab.wire.bodies import Reply
from spanlab.wire.genai import tool_fields
from spanlab.wire.writers import common


def conversation(prompt: Prompt) -> Json:
    messages: list[Json] = [] if prompt.system is None else [{"role": "system", "content": prompt.system}]
    custom = common.custom_tools(prompt)
    for message in prompt.messages:
        messages += [
            {"role": "tool", "tool_call_id": part.id, "content": common.result_content(part.result)}
            for part in message.parts
            if isinstance(part, ToolResult)
        ]
        if message.role == "assistant":
            messages.append(_assistant(message, custom))
        elif parts := [part for part in message.parts if isinstance(part, (Text, Media, OtherPart))]:
            plain = len(parts) == 1 and isinstance(parts[0], Text)
            messages.append({"role": message.role, "content": message.text if plain else list(map(_part, parts))})
    return {"messages": messages}


def tool(definition: ToolDefinition) -> Json:
    return {"type": "function", "function": tool_fields(definition)}


def body(reply: Reply, asked: Prompt) -> Json:
    messages = reply.messages or (common.NOTHING,)
    choices = []
    for index, (message, reason) in enumerate(zip_longest(messages, reply.finish_reasons[: len(messages)])):
        said = _assistant(message, common.custom_tools(asked)) | {"refusal": None}
        if thought := "".join(part.text for part in message.parts if isinstance(part, Reasoning)):
            said["reasoning_content"] = thought
        if (finish := common.finish_of(message, reason)) == "refusal":
            said, finish = said | {"content": None, "refusal": message.text}, "stop"
        choices.append({"index": index, "message": said, "logprobs": None, "finish_reason": finish})
    return common.reply_head(reply, "chatcmpl-", "created") | {
        "object": "chat.completion",
        "choices": choices,
        "usage": common.openai_usage(reply.usage, "prompt", "completion"),
    }


def events(whole: Json, *, cut: bool) -> Iterator[Json]:
    head = whole | {"object": "chat.completion.chunk", "usage": None}
    for choice in whole["choices"]:
        said = choice["message"]
        deltas: list[Json] = [{"role": "assistant"}]
        deltas += [{name: said[name]} for name in ("reasoning_content", "content", "refusal") if said.get(name)]
        deltas += [{"tool_calls": [call | {"index": n}]} for n, call in enumerate(said.get("tool_calls", ()))]
        for delta in deltas:
            yield head | {"choices": [{"index": choice["index"], "delta": delta, "finish_reason": None}]}
        if not cut:
            yield head | {
                "choices": [{"index": choice["index"], "delta": {}, "finish_reason": choice["finish_reason"]}]
            }
    if whole["usage"] and not cut:
        yield head | {"choices": [], "usage": whole["usage"]}


def error_event(message: str, code: str) -> Json:
    return {"error": {"message": message, "code": code}}


def _assistant(message: Message, custom: Container[str]) -> Json:
    said: Json = {"role": "assistant", "content": message.text}
    if message.tool_calls:
        said["tool_calls"] = [_call(call, custom) for call in message.tool_calls]
    return said


def _call(call: ToolCall, custom: Container[str]) -> Json:
    kind, given = ("custom", "input") if call.name in custom else ("function", "arguments")
    call_id = call.id or common.new_id("call_")
    return {"id": call_id, "type": kind, kind: {"name": call.name, given: common.arguments_text(call)}}


def _part(part: Part) -> Json:
    match part:
        case Text(text):
            return {"type": "text", "text": text}
        case Media("image"):
            return {"type": "image_url", "image_url": {"url": common.uri_of(part)}}
        case Media("audio", mime_type, data):
            encoding = (mime_type or "audio/wav").partition("/")[2]
            return {"type": "input_audio", "input_audio": {"data": data, "format": encoding}}
        case Media():
            return {"type": "file", "file": {"filename": "file", "file_data": common.uri_of(part)}}
        case OtherPart(_, value):
            return value
