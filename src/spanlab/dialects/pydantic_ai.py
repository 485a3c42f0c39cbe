"""Pydantic AI, in every version of its instrumentation."""

from spanlab.dialects import logfire, messages
from spanlab.dialects import view as extra
from spanlab.dialects.prompt import OUTPUT_SCHEMA
from spanlab.dialects.values import dig, guessed, loaded, loaded_object
from spanlab.dialects.view import USAGE, View, fill, rename
from spanlab.model import Json, RawSpan
from spanlab.model import attributes as names
from spanlab.wire.shapes import list_of, objects_of

_TOOL = {
    "tool_arguments": names.TOOL_ARGUMENTS,
    "tool_response": names.TOOL_RESULT,
    "pydantic_ai.tool.deferral.name": names.INTERRUPT,
}
_AGENT = {
    "agent_name": names.AGENT_NAME,
    "model_name": names.REQUEST_MODEL,
    "pydantic_ai.all_messages": names.INPUT_MESSAGES,
    **{name.replace(".usage.", ".aggregated_usage."): name for name in USAGE},
}


def translate(view: View, raw: RawSpan) -> None:
    if names.TOOL_NAME in view:
        rename(view, _TOOL)
        if str(view.get("logfire.msg")).startswith("running output function"):
            # It shapes the run's result; the model did not call one of the agent's tools.
            view.update({names.KIND: "operation", names.STEP: view[names.TOOL_NAME]})
            view[extra.INPUT] = guessed(view.get(names.TOOL_ARGUMENTS))
            view[extra.OUTPUT] = guessed(view.get(names.TOOL_RESULT))
    elif "agent_name" in view:
        rename(view, _AGENT)
        view[names.KIND] = "agent"
        view[extra.INPUT] = _prompt_of_run(view)
        view[extra.OUTPUT] = guessed(view.get("final_result"))
    else:
        if "events" in view:
            logfire.fill_from_event_list(view)
        if "inputs" in view:
            fill(view, {names.INPUT_MESSAGES: view["inputs"]})
        settings = view.get("model_request_parameters")
        view[OUTPUT_SCHEMA] = lambda: _output_schema(settings)
        # A call that failed has its instructions only here.
        fill(view, {names.SYSTEM_INSTRUCTIONS: lambda: _instructions(settings)})
    logfire.fill_tags(view)


def _prompt_of_run(view: View) -> str | None:
    """The run's own first message. Later user messages are the framework's requests to try again."""
    history = list_of(loaded(view.pop(names.INPUT_MESSAGES, None)))
    start = view.get("pydantic_ai.new_message_index", 0)
    new = history[start:] if type(start) is int else history
    first_reply = next((index for index, message in enumerate(new) if dig(message, "role") == "assistant"), len(new))
    return messages.last_text(history[: len(history) - len(new) + first_reply], "user")


def _output_schema(settings: Json) -> Json:
    fields = loaded_object(settings)
    return dig(fields, "output_object", "json_schema") if fields.get("output_mode") == "native" else None


def _instructions(settings: Json) -> Json:
    return [part.get("content") for part in objects_of(loaded_object(settings).get("instruction_parts"))]
