"""Calls to any other provider, and to model objects, through pydantic-ai."""

import base64
from collections.abc import Iterator
from typing import Any, cast

from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request
from pydantic_ai.models import Model as PydanticModel
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from spanlab.model import NO_USAGE, Media, Message, Part, Prompt, Reasoning, Text, ToolCall, ToolResult, Usage
from spanlab.wire import Reply, read_arguments


async def ask(model: PydanticModel, prompt: Prompt) -> Reply:
    """One try. The prompt's parameters are pydantic-ai's settings."""
    tools = [
        ToolDefinition(
            name=t.name, description=t.description, parameters_json_schema=t.parameters or {"type": "object"}
        )
        for t in prompt.tools
    ]
    response = await model_request(
        model,
        list(_history(prompt)),
        model_settings=cast(ModelSettings, dict(prompt.parameters)),
        model_request_parameters=ModelRequestParameters(function_tools=tools),
        instrument=False,
    )
    used = response.usage
    usage = Usage(used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens)
    return Reply(
        (Message("assistant", tuple(_parts(response))),),
        (response.finish_reason,) if response.finish_reason else (),
        # pydantic-ai reports unknown counts as zeros.
        usage if usage.total_tokens else NO_USAGE,
        response.model_name,
        response.provider_response_id,
    )


def _history(prompt: Prompt) -> Iterator[ai.ModelMessage]:
    asked: list[ai.ModelRequestPart] = [ai.SystemPromptPart(prompt.system)] if prompt.system else []
    tool_names = {call.id: call.name for message in prompt.messages for call in message.tool_calls}
    for message in prompt.messages:
        if message.role == "assistant":
            if asked:
                yield ai.ModelRequest(asked)
            asked = []
            calls = [ai.ToolCallPart(call.name, call.arguments, call.id or call.name) for call in message.tool_calls]
            yield ai.ModelResponse([*([ai.TextPart(message.text)] if message.text else []), *calls])
            continue
        for part in message.parts:
            if isinstance(part, ToolResult):
                name = part.name or tool_names.get(part.id, "tool")
                asked.append(ai.ToolReturnPart(name, part.result, part.id or name))
        if media := [_media(part) for part in message.parts if isinstance(part, Media)]:
            asked.append(ai.UserPromptPart([*filter(None, [message.text]), *media]))
        elif message.text is not None:
            asked.append((ai.SystemPromptPart if message.role == "system" else ai.UserPromptPart)(message.text))
    yield ai.ModelRequest(asked)


def _media(part: Media) -> Any:
    if part.data is None:
        # Some of pydantic-ai's models would download it, and an address found in a span is never fetched.
        return f"[{part.modality} at {part.uri}]"
    return ai.BinaryContent(base64.b64decode(part.data), media_type=part.mime_type or "application/octet-stream")


def _parts(response: ai.ModelResponse) -> Iterator[Part]:
    for part in response.parts:
        if isinstance(part, ai.TextPart):
            yield Text(part.content)
        elif isinstance(part, ai.ThinkingPart):
            yield Reasoning(part.content)
        elif isinstance(part, ai.ToolCallPart):
            yield ToolCall(part.tool_call_id, part.tool_name, read_arguments(part.args))
