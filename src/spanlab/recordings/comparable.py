"""Conversations and values in a form in which only differences of meaning are left."""

import hashlib
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from spanlab.dialects.values import literal
from spanlab.model import Json, Media, Message, OtherPart, Reasoning, Text, ToolCall, ToolResult, UsageError
from spanlab.wire import parse_json

DATES = r"\b\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?"
"""For `ignore`: ISO 8601 dates and times."""
UUIDS = r"(?i)\b[0-9a-f]{8}-?(?:[0-9a-f]{4}-?){3}[0-9a-f]{12}\b"
"""For `ignore`: UUIDs, with or without their hyphens."""

IGNORED = "<ignored>"
DIGEST = "sha256:"
_NO_RESULT = (None, "", "null", "None")
Patterns = str | re.Pattern[str] | Iterable[str | re.Pattern[str]]


class Ignore:
    """Blanks volatile values: text and numbers that a pattern matches, and fields whose whole name it matches."""

    def __init__(self, patterns: Patterns = ()) -> None:
        given = [patterns] if isinstance(patterns, (str, re.Pattern)) else patterns
        try:
            self._patterns = [re.compile(pattern) for pattern in given]
        except re.error as error:
            raise UsageError(f"The pattern to ignore {error.pattern!r} is not a regular expression: {error}.") from None

    def __call__(self, value: Json) -> Json:
        if not self._patterns:
            return value
        if isinstance(value, str):
            for pattern in self._patterns:
                value = pattern.sub(IGNORED, value)
            return value
        if isinstance(value, dict):
            return {key: IGNORED if self._is_all(key) else self(item) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [self(item) for item in value]
        return IGNORED if type(value) in (int, float) and self._is_all(str(value)) else value

    def _is_all(self, text: str) -> bool:
        return any(pattern.fullmatch(text) for pattern in self._patterns)


def unwrapped(value: Json) -> Json:
    """Text that holds JSON or a Python literal, as that value. A span may keep a value that a request sends as text."""
    while isinstance(value, str) and (parsed := parse_json(value)) is not None:
        value = parsed
    return literal(value)


def canonical(value: Json) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)


def digested(media: Media) -> Media:
    """Inline data as its hash, which is all that a comparison needs."""
    if media.data is None:
        return media
    return Media(media.modality, media.mime_type, uri=DIGEST + hashlib.sha256(media.data.encode()).hexdigest())


def as_history(message: Message) -> Message:
    """A message without what no comparison looks at: reasoning, empty text, and the bytes of attachments."""
    kept = (part for part in message.parts if type(part) is not Reasoning and (type(part) is not Text or part.text))
    return Message(message.role, tuple(digested(part) if type(part) is Media else part for part in kept))


def conversation(messages: Sequence[Message], ignore: Callable[[Json], Json]) -> list[Json]:
    """One entry for each thing said, without ids, reasoning or the way that a format splits it into messages.

    A tool's result names the call that it answers, so the results of parallel calls can be put in one order.
    """
    entries: list[Json] = []
    for sort, group in itertools.groupby(_entries(messages, ignore), key=lambda entry: next(iter(entry))):
        run = list(group)
        if sort == "assistant":
            run = [{sort: "\n".join(entry[sort] for entry in run)}]
        entries += sorted(run, key=canonical) if sort == "answers" else run
    return entries


def _result(given: Json) -> Json:
    """Frameworks spell an empty result in several ways, and some wrap a failure only when they send it."""
    result = unwrapped(given)
    if isinstance(result, dict) and result.keys() == {"error"}:
        result = unwrapped(result["error"])
    return None if result in _NO_RESULT else result


def _entries(messages: Sequence[Message], ignore: Callable[[Json], Json]) -> Iterator[Json]:
    asked: dict[str | None, str] = {}
    for message in messages:
        text = "\n".join(part.text for part in message.parts if type(part) is Text and part.text).strip()
        if message.role == "assistant" and text.startswith("<think>") and "</think>" in text:
            text = text.partition("</think>")[2].strip()  # how a framework sends reasoning back as text
        if text:
            yield {message.role: ignore(text)}
        for part in message.parts:
            if type(part) is ToolCall:
                arguments = ignore(part.arguments or {})
                asked[part.id] = f"{part.name} {canonical(arguments)}"
                yield {"calls": part.name, "arguments": arguments}
            elif type(part) is ToolResult:
                yield {"answers": asked.get(part.id), "result": ignore(_result(part.result))}
            elif type(part) is Media:
                yield {"attachment": ignore(digested(part).uri)}
            elif type(part) is OtherPart:
                yield {"part": part.type, "value": ignore(part.value)}
