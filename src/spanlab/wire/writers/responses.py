"""OpenAI Responses."""

from collections.abc import Container, Iterator

from spanlab.model import Json, Media, OtherPart, Part, Prompt, Reasoning, Text, ToolCall, ToolDefinition, ToolResult
from spanlab.wire.bodies import Reply
from spanlab.wire.genai import tool_fields
from spanlab.wire.shapes import present
from spanlab.wire.writers import common

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
_OWN_REASONS = ("max_messages", "steered", "reasoning_deadline_exceeded")


def conversation(prompt: Prompt) -> Json:
    items: list[Json] = []
    custom = common.custom_tools(prompt)
    kinds: dict[str | None, str] = {}
    for message in prompt.messages:
        content: list[Json] = []
        for part in message.parts:
            match part:
                case ToolCall():
                    items.append(_call(part, custom))
                    kinds[part.id] = items[-1]["type"]
                case ToolResult(call_id, result):
                    kind = f"{kinds.get(call_id, 'function_call')}_output"
                    items.append({"type": kind, "call_id": call_id, "output": common.result_content(result)})
                case Text(text) if message.role == "assistant" or len(message.parts) == 1:
                    items.append({"role": message.role, "content": text})
                case Text(text):
                    content.append({"type": "input_text", "text": text})
                case Media("image"):
                    content.append({"type": "input_image", "image_url": common.uri_of(part), "detail": "auto"})
                case Media(uri=None):
                    content.append({"type": "input_file", "filename": "file", "file_data": common.uri_of(part)})
                case Media():
                    content.append({"type": "input_file", "file_url": part.uri})
                case OtherPart(_, value):
                    (items if message.role in ("assistant", "tool") else content).append(value)
                # Reasoning is left out: the API takes it back only under the id that it gave it.
        if content:
            items.append({"role": message.role, "content": content})
    return present(instructions=prompt.system, input=items)


def tool(definition: ToolDefinition) -> Json:
    return {"type": "function", "parameters": None, **tool_fields(definition)}


def body(reply: Reply, asked: Prompt) -> Json:
    message = reply.message or common.NOTHING
    finish = common.finish_of(message, reply.finish_reason)
    unfinished = reply.finish_reason if reply.finish_reason in _OWN_REASONS else _INCOMPLETE.get(finish)
    items = (_output_item(part, common.custom_tools(asked), refused=finish == "refusal") for part in message.parts)
    return common.reply_head(reply, "resp_", "created_at") | {
        "object": "response",
        "status": "incomplete" if unfinished else "completed",
        "incomplete_details": {"reason": unfinished} if unfinished else None,
        "error": None,
        "output": list(filter(None, items)),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": common.openai_usage(reply.usage, "input", "output"),
    }


def events(whole: Json, *, cut: bool) -> Iterator[Json]:
    begun = whole | {"status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    steps: list[tuple[str, Json]] = [("created", {"response": begun}), ("in_progress", {"response": begun})]
    for index, item in enumerate(whole["output"]):
        steps += _item_events(index, item)
    if cut:
        while steps[-1][0].endswith(".done"):
            steps.pop()
    else:
        steps.append((whole["status"], {"response": whole}))
    for number, (name, fields) in enumerate(steps):
        yield {"type": f"response.{name}", "sequence_number": number, **fields}


def error_event(message: str, code: str) -> Json:
    return {"type": "error", "code": code, "message": message, "param": None, "sequence_number": 0}


def _call(call: ToolCall, custom: Container[str]) -> Json:
    kind, given = ("custom_tool_call", "input") if call.name in custom else ("function_call", "arguments")
    call_id = call.id or common.new_id("call_")
    return {"type": kind, "call_id": call_id, "name": call.name, given: common.arguments_text(call)}


def _output_item(part: Part, custom: Container[str], *, refused: bool) -> Json:
    match part:
        case Text(text):
            said = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
            content = [{"type": "refusal", "refusal": text} if refused else said]
            item = {"type": "message", "id": common.new_id("msg_"), "role": "assistant", "status": "completed"}
            return item | {"content": content}
        case Reasoning(text, signature):
            summary = [{"type": "summary_text", "text": text}] if text else []
            return present(type="reasoning", id=common.new_id("rs_"), summary=summary, encrypted_content=signature)
        case ToolCall():
            return _call(part, custom) | {"id": common.new_id("fc_"), "status": "completed"}
        case OtherPart(_, dict() as value) if "id" in value:
            return value
    return None


def _item_events(index: int, item: Json) -> Iterator[tuple[str, Json]]:
    at = {"output_index": index, "item_id": item["id"]}
    empty: Json = {"message": {"content": []}, "reasoning": {"summary": []}, "function_call": {"arguments": ""}}
    yield "output_item.added", {"output_index": index, "item": item | empty.get(item["type"], {})}
    if item["type"] == "message":
        part, at = item["content"][0], at | {"content_index": 0}
        kind, name = part["type"], "refusal" if part["type"] == "refusal" else "text"
        yield "content_part.added", at | {"part": part | {name: ""}}
        yield f"{kind}.delta", at | {"delta": part[name], "logprobs": []}
        yield f"{kind}.done", at | {name: part[name], "logprobs": []}
        yield "content_part.done", at | {"part": part}
    elif item["type"] == "reasoning" and item["summary"]:
        part, at = item["summary"][0], at | {"summary_index": 0}
        yield "reasoning_summary_part.added", at | {"part": part | {"text": ""}}
        yield "reasoning_summary_text.delta", at | {"delta": part["text"]}
        yield "reasoning_summary_text.done", at | {"text": part["text"]}
        yield "reasoning_summary_part.done", at | {"part": part}
    elif item["type"] == "function_call":
        yield "function_call_arguments.delta", at | {"delta": item["arguments"]}
        yield "function_call_arguments.done", at | {"name": item["name"], "arguments": item["arguments"]}
    yield "output_item.done", {"output_index": index, "item": item}
