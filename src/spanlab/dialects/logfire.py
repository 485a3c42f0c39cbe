"""Logfire's OpenAI and Anthropic instrumentation, in both its formats, and its own spans."""

from spanlab.dialects import view as extra
from spanlab.dialects.events import fill_from_events
from spanlab.dialects.values import loaded, loaded_object, strings, text
from spanlab.dialects.view import View, fill, fill_from_request, fill_usage
from spanlab.model import Json, RawSpan
from spanlab.model import attributes as names
from spanlab.model.raw import STATUS_ERROR
from spanlab.wire import read_usage
from spanlab.wire.shapes import objects_of


def translate(view: View, raw: RawSpan) -> None:
    if view["logfire.span_type"] == "pending_span":
        # An announcement of a span that has only started. The real one follows with the same attributes.
        view[names.KIND] = "other"
    elif "request_data" in view:
        _call(view, raw)
    # A span's name is the template of its message.
    if "{" in raw.name:
        view[extra.NAME] = view.get("logfire.msg")
    fill_tags(view)


def fill_tags(view: View) -> None:
    if "logfire.tags" in view:
        # Logfire itself puts `LLM` on every model call.
        view[extra.TAGS] = [tag for tag in strings(view["logfire.tags"]) if tag != "LLM"]


def fill_from_event_list(view: View, *, ends_with_reply: bool = False) -> None:
    """The `events` attribute: the conventions' message events, as one JSON list."""
    said = [(text(event.get("event.name")), event) for event in objects_of(loaded(view["events"]))]
    if ends_with_reply:
        # On the Responses API the reply's items follow the request's, under the same names.
        reply: list[Json] = []
        while said and said[-1][1].get("role") == "assistant":
            name, event = said.pop()
            if name == "gen_ai.assistant.message":
                reply.insert(0, event)
        fill(view, {names.OUTPUT_MESSAGES: reply or None})
    fill_from_events(view, said)


def _call(view: View, raw: RawSpan) -> None:
    request, response = loaded_object(view["request_data"]), loaded_object(view.get("response_data"))
    fill(view, {names.REQUEST_MODEL: request.get("model")})
    fill(view, {names.OPERATION: "embeddings" if raw.name.startswith("Embedding") else "chat"})
    fill_from_request(view, request)
    if response:
        fill(view, {names.OUTPUT_MESSAGES: response.get("message") or response.get("combined_chunk_content")})
        fill_usage(view, read_usage(response.get("usage")))
    is_result = raw.name.startswith("streaming response from")
    answered = names.INPUT_TOKENS in view or names.RESPONSE_ID in view or names.OUTPUT_MESSAGES in view
    if "events" in view:
        fill_from_event_list(view, ends_with_reply=answered or is_result)
    if is_result:
        view.update({extra.STREAM_HALF: "result", extra.STREAM_SECONDS: view.get("duration")})
    elif not answered and raw.status != STATUS_ERROR:
        view[extra.STREAM_HALF] = "request"
        # Nothing has answered yet: Logfire copies the requested model here.
        view.pop(names.RESPONSE_MODEL, None)
