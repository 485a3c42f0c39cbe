"""Strands Agents, which writes Bedrock's content blocks as JSON inside the conventions' events."""

from spanlab.dialects import messages
from spanlab.dialects import view as extra
from spanlab.dialects.values import dig, guessed, loaded, strings
from spanlab.dialects.view import View, fill
from spanlab.model import Json, RawSpan, as_text
from spanlab.model import attributes as names
from spanlab.wire.shapes import objects_of


def translate(view: View, raw: RawSpan) -> None:
    operation = view.get(names.OPERATION)
    # It names itself as the provider, whoever served the model.
    for name in (names.PROVIDER, "gen_ai.system"):
        if view.get(name) == "strands-agents":
            del view[name]
    if operation == "execute_tool":
        _tool(view)
    elif operation != "execute_event_loop_cycle":
        for name in (names.INPUT_MESSAGES, names.OUTPUT_MESSAGES):
            if type(view.get(name)) is list:
                view[name] = [_message(fields) for fields in objects_of(view[name])]
        if operation == "invoke_agent":
            # The agent's answer is the `str` of its result, which ends each block of text with a newline.
            answer = messages.last_text(view.pop(names.OUTPUT_MESSAGES, None), "assistant")
            view[extra.OUTPUT] = answer and answer.removesuffix("\n")
            if "interrupt" in strings(view.get(names.FINISH_REASONS)):
                fill(view, {names.INTERRUPT: "interrupt"})


def _message(fields: dict[str, Json]) -> Json:
    blocks = loaded(fields.get("content"))
    return {"role": fields.get("role"), "parts": blocks} if objects_of(blocks) else fields


def _tool(view: View) -> None:
    call, answer = (dig(loaded(view.get(name)), 0) for name in (names.INPUT_MESSAGES, names.OUTPUT_MESSAGES))
    fill(view, {names.TOOL_ARGUMENTS: dig(call, "content") or dig(call, "parts", 0, "arguments")})
    fill(view, {names.TOOL_RESULT: dig(answer, "content") or dig(answer, "parts", 0, "response")})
    result = view[extra.OUTPUT] = guessed(messages.result_value(guessed(view.get(names.TOOL_RESULT))))
    if view.get("gen_ai.tool.status") == "error":
        view[extra.ERROR] = as_text(result) or "error"
