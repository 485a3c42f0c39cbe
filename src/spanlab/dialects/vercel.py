"""The Vercel AI SDK's `ai.*` spans. From version 7 it follows the GenAI conventions by default."""

from spanlab.dialects import view as extra
from spanlab.dialects.prompt import OUTPUT_SCHEMA
from spanlab.dialects.values import decoded, dig, loaded, loaded_object, text
from spanlab.dialects.view import View, fill, rename
from spanlab.model import Json, RawSpan
from spanlab.model import attributes as names
from spanlab.wire.shapes import first_of, list_of, objects_of

_KINDS = {
    **dict.fromkeys(("doGenerate", "doStream"), "llm"),
    **dict.fromkeys(("generateText", "streamText", "generateObject", "streamObject"), "agent"),
    "doEmbed": "embedding",
    "doRerank": "retrieval",
    "toolCall": "tool",
}
_CONTEXT = {
    "ai.telemetry.metadata.tags": extra.TAGS,
    "ai.telemetry.metadata.sessionId": names.CONVERSATION,
    "ai.telemetry.metadata.conversationId": names.CONVERSATION,
    "ai.toolCall.name": names.TOOL_NAME,
    "ai.toolCall.id": names.TOOL_CALL_ID,
}
_CALL = {
    "ai.telemetry.functionId": names.AGENT_NAME,
    "ai.model.id": names.REQUEST_MODEL,
    "ai.response.model": names.RESPONSE_MODEL,
    "ai.response.id": names.RESPONSE_ID,
    "ai.response.finishReason": names.FINISH_REASONS,
    "ai.response.msToFirstChunk": names.TIME_TO_FIRST_CHUNK,
    "ai.prompt.messages": names.INPUT_MESSAGES,
    "ai.prompt.tools": names.TOOL_DEFINITIONS,
    "ai.schema": OUTPUT_SCHEMA,
    "ai.usage.inputTokens": names.INPUT_TOKENS,
    "ai.usage.promptTokens": names.INPUT_TOKENS,
    "ai.usage.tokens": names.INPUT_TOKENS,
    "ai.usage.outputTokens": names.OUTPUT_TOKENS,
    "ai.usage.completionTokens": names.OUTPUT_TOKENS,
    "ai.usage.inputTokenDetails.cacheReadTokens": names.CACHE_READ_TOKENS,
    "ai.usage.cachedInputTokens": names.CACHE_READ_TOKENS,
    "ai.usage.inputTokenDetails.cacheWriteTokens": names.CACHE_WRITE_TOKENS,
    "ai.usage.outputTokenDetails.reasoningTokens": names.REASONING_TOKENS,
    "ai.usage.reasoningTokens": names.REASONING_TOKENS,
    "ai.settings.seed": "gen_ai.request.seed",
}


def translate(view: View, raw: RawSpan) -> None:
    get = view.get
    kind = view[names.KIND] = _KINDS.get(str(get("ai.operationId")).rpartition(".")[2], "other")
    rename(view, _CONTEXT)
    if kind == "tool":
        view[extra.INPUT] = decoded(first_of(view, "ai.toolCall.args", "ai.toolCall.input"))
        view[extra.OUTPUT] = decoded(first_of(view, "ai.toolCall.result", "ai.toolCall.output"))
        return
    rename(view, _CALL)
    # `openai.chat` is a provider and one of its APIs.
    fill(view, {names.PROVIDER: (text(get("ai.model.provider")) or "").partition(".")[0] or None})
    said = first_of(view, "ai.response.text", "ai.result.text")
    made = first_of(view, "ai.response.object", "ai.result.object")
    if kind == "llm":
        _reply(view, said or made or said)
        choice = get("ai.prompt.toolChoice")
        view[names.PARAMETERS] = lambda: _tool_choice(choice)
        if get(names.FINISH_REASONS) in ("error", ["error"], ("error",)):
            view[names.PARTIAL] = True
    elif kind == "embedding":
        fill(view, {names.INPUT_MESSAGES: [decoded(value) for value in list_of(loaded(get("ai.values")))] or None})
    elif kind == "agent":
        fill(view, {names.INPUT_MESSAGES: first_of(loaded_object(get("ai.prompt")), "messages", "prompt")})
        view[extra.OUTPUT] = said if made is None else decoded(made)
    elif kind == "retrieval":
        view[extra.OUTPUT] = [decoded(value) for value in list_of(get("ai.ranking"))] or None


def _reply(view: View, said: Json) -> None:
    calls = objects_of(loaded(first_of(view, "ai.response.toolCalls", "ai.result.toolCalls")))
    parts: list[Json] = [{**call, "type": "tool-call"} for call in calls]
    if said or (said is not None and not calls):
        parts.insert(0, {"type": "text", "content": said})
    if thought := view.get("ai.response.reasoning"):
        parts.insert(0, {"type": "reasoning", "content": thought})
    if parts:
        view[names.OUTPUT_MESSAGES] = [{"role": "assistant", "parts": parts}]


def _tool_choice(value: Json) -> Json:
    choice = loaded(value)
    kind = dig(choice, "type")
    if kind == "tool":
        return {"tool_choice": {"type": "function", "function": {"name": choice.get("toolName")}}}
    return {"tool_choice": kind} if kind in ("required", "none") else None
