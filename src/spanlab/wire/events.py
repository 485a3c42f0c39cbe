"""Server-sent events, as the providers use them: each event's data is one JSON object."""

import re
from collections.abc import Mapping

import orjson

from spanlab.model import Json
from spanlab.wire.shapes import dump_json, objects_of, parse_json

DONE = b"data: [DONE]\n\n"
"""How a Chat Completions stream ends."""

_TEXT_OPENS = b'"delta":{"content":"'
_ONLY_TEXT = re.compile(
    rb'([^"\\]*+(?:\\.[^"\\]*+)*+)"\},(?:"logprobs":null,)?"finish_reason":null\}\]'
    rb'(?:,"usage":null)?(?:,"obfuscation":"\w*")?\}\n\n'
).fullmatch


def join_text_events(stream: bytes) -> bytes:
    """A Chat Completions stream in which each run of events that differ only in their text is one event.

    Nearly all of a stream is such events, and joining them costs half as much as parsing them.
    """
    if (found := stream.find(_TEXT_OPENS)) < 0:
        return stream
    opening = stream[stream.rfind(b"\n", 0, found) + 1 : found + len(_TEXT_OPENS)]
    pieces = stream.rsplit(opening)  # twice as fast as `split`, which prepares a long separator anew for each search
    if len(pieces) < 4:
        return stream
    # Nothing is joined to the last event, which may have been cut and would take the run's text with it.
    middle = [text[1] if (text := _ONLY_TEXT(piece)) else piece + opening for piece in pieces[1:-2]]
    return b"".join((pieces[0], opening, *middle, pieces[-2], opening, pieces[-1]))


def read_events(stream: bytes) -> tuple[list[dict[str, Json]], bool]:
    """The events of a stream, or of the part of it that arrived, and whether `[DONE]` followed them."""
    lines = stream.removeprefix(b"\xef\xbb\xbf").splitlines()
    data = [line[5:] for line in lines if line[:5] == b"data:"]
    done = bool(data) and data[-1].strip() == b"[DONE]"
    try:
        # One parse for the whole stream costs half as much as one for each event.
        events = orjson.loads(b"[%b]" % b",".join(data[:-1] if done else data))
    except orjson.JSONDecodeError:
        events = [parse_json(text) for text in _data_of_each(lines)]
    return objects_of(events), done


def write_event(event: Mapping[str, Json]) -> bytes:
    """An event that has a `type` is sent under that name, which is what the clients dispatch on."""
    name = f"event: {event['type']}\n".encode() if "type" in event else b""
    return b"%bdata: %b\n\n" % (name, dump_json(event))


def _data_of_each(lines: list[bytes]) -> list[bytes]:
    events: list[list[bytes]] = [[]]
    for line in lines:
        if not line:
            events.append([])
        elif line.startswith(b"data:"):
            events[-1].append(line[5:])
    return [b"\n".join(event) for event in events if event]
