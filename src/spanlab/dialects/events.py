"""Content that the GenAI conventions, in one version or another, put in span events or log records."""

from collections.abc import Iterable, Mapping, Sequence

from spanlab.dialects.values import loaded_object, text
from spanlab.dialects.view import View, fill, rename
from spanlab.model import Json, LogRecord, RawSpan
from spanlab.model import attributes as names
from spanlab.wire.shapes import first_of, object_of

_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CARRY_ATTRIBUTES = ("gen_ai.client.inference.operation.details", "gen_ai.content.prompt", "gen_ai.content.completion")
_WHOLE_TEXT = {"gen_ai.prompt": names.INPUT_MESSAGES, "gen_ai.completion": names.OUTPUT_MESSAGES}


def gather(view: View, raw: RawSpan, logs: Sequence[LogRecord]) -> None:
    records = [(event.name, event.attributes, event.attributes.get("gen_ai.event.content")) for event in raw.events]
    for log in sorted(logs, key=lambda log: log.time_ns or log.observed_ns):
        records.append((event_name(log), log.attributes, log.body))
    said = []
    for name, attributes, body in records:
        if name in _CARRY_ATTRIBUTES:
            fill(view, attributes)
            fill(view, object_of(body))
            rename(view, _WHOLE_TEXT)
        elif name in _ROLES or name == "gen_ai.choice":
            said.append((name, loaded_object(body) or attributes))
    fill_from_events(view, said)


def event_name(log: LogRecord) -> str:
    return log.event_name or text(log.attributes.get("event.name")) or ""


def fill_from_events(view: View, said: Iterable[tuple[str | None, Mapping[str, Json]]]) -> None:
    """One event for each message sent, and one for each choice."""
    sent, choices = [], []
    for name, fields in said:
        if name == "gen_ai.choice":
            message = first_of(fields, "message", "content")
            choices.append(_message(message if type(message) is dict else {"content": message}, "assistant"))
            fill(view, {names.FINISH_REASONS: fields.get("finish_reason")})
        elif name in _ROLES:
            sent.append(_message(fields, _ROLES[name]))
    fill(view, {names.INPUT_MESSAGES: sent or None, names.OUTPUT_MESSAGES: choices or None})


def translate_whole_text(view: View, raw: RawSpan) -> None:
    """The first version of the conventions had the prompt and the completion as one attribute each."""
    rename(view, _WHOLE_TEXT)


def _message(fields: Mapping[str, Json], role: str) -> Json:
    # Google's instrumentations put a whole Gemini message in `content`.
    if "parts" in (content := object_of(fields.get("content"))):
        return {"role": role, **content}
    return {"role": role, **fields, "tool_call_id": fields.get("id")} if role == "tool" else {"role": role, **fields}
