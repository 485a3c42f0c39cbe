"""Puts a streamed reply together as the body that the same call would have had unstreamed."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from spanlab.model import Json
from spanlab.wire.bodies import Api, Reply, read_reply
from spanlab.wire.events import join_text_events, read_events
from spanlab.wire.parts import read_arguments
from spanlab.wire.shapes import first_of, object_of, objects_of, string_of

type Object = dict[str, Json]
type Assembled = tuple[Object, bool]
"""A reply body, and whether the stream reached its end."""


def read_stream(api: Api, stream: bytes) -> tuple[Reply, bool]:
    """What a stream has said so far, and whether that is the whole reply."""
    events, done = read_events(join_text_events(stream) if api == "chat" else stream)
    body, whole = _ASSEMBLERS.get(api, _chat)(events)
    return read_reply(body), whole or (done and api == "chat" and "error" not in body)


@dataclass(slots=True)
class _Choice:
    texts: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    calls: list[Object] = field(default_factory=list)
    by_index: dict[int, Object] = field(default_factory=dict)
    transcript: list[str] = field(default_factory=list)
    finish_reason: Json = None

    def add_call(self, piece: Object) -> None:
        index, call_id = _index(piece, "index"), piece.get("id")
        call = self.by_index.get(index)
        # Some servers number every call 0, or not at all, and tell them apart by id alone.
        if call is None or (call_id and call["id"] and call_id != call["id"]):
            self.by_index[index] = call = {"id": None, "name": None, "arguments": []}
            self.calls.append(call)
        function = object_of(first_of(piece, "function", "custom"))
        call["id"], call["name"] = call["id"] or call_id, call["name"] or function.get("name")
        call["arguments"].append(string_of(first_of(function, "arguments", "input")) or "")

    def whole(self) -> Object:
        message: Object = {name: "".join(pieces) for name, pieces in self.texts.items() if name != "role"}
        message["tool_calls"] = [call | {"arguments": "".join(call["arguments"])} for call in self.calls]
        message["audio"] = {"transcript": "".join(self.transcript)}
        return {"message": message, "finish_reason": self.finish_reason}


def _chat(events: Sequence[Object]) -> Assembled:
    body: Object = {}
    choices: defaultdict[int, _Choice] = defaultdict(_Choice)
    for event in events:
        pieces = event.get("choices")
        # This loop runs for every token on the caller's thread, so shapes are checked in line.
        for piece in pieces if type(pieces) is list else ():
            if type(piece) is not dict:
                continue
            index, delta = piece.get("index"), piece.get("delta")
            choice = choices[index if type(index) is int else 0]
            for name, value in delta.items() if type(delta) is dict else ():
                if type(value) is str:
                    choice.texts[name].append(value)
                elif value and name == "tool_calls":
                    for call in objects_of(value):
                        choice.add_call(call)
                elif value and name == "function_call":
                    choice.add_call({"function": value})
                elif value and name == "audio":
                    choice.transcript.append(string_of(object_of(value).get("transcript")) or "")
            if reason := piece.get("finish_reason"):
                choice.finish_reason = reason
            if error := piece.get("error"):
                body["error"] = error
        # Azure's first event has an empty id and model, and other events may follow the one with the usage.
        for name in ("id", "model", "usage", "error"):
            if value := event.get(name):
                body[name] = value
    body["choices"] = [choices[index].whole() for index in sorted(choices)]
    return body, bool(choices) and "error" not in body and all(choice.finish_reason for choice in choices.values())


_RESPONSE_DELTAS: dict[str, Callable[[str], Object]] = {
    "response.output_text.delta": lambda text: {"role": "assistant", "content": text},
    "response.refusal.delta": lambda text: {"role": "assistant", "content": [{"type": "refusal", "refusal": text}]},
    "response.reasoning_summary_text.delta": lambda text: {"type": "reasoning", "content": text},
    "response.reasoning_text.delta": lambda text: {"type": "reasoning", "content": text},
    "response.function_call_arguments.delta": lambda text: {"arguments": text},
    "response.custom_tool_call_input.delta": lambda text: {"input": text},
}


def _responses(events: Sequence[Object]) -> Assembled:
    last = events[-1] if events else {}
    if last.get("type") == "response.completed" and object_of(last.get("response")).get("output"):
        return last["response"], True
    body: Object = {}
    items: dict[int, Object] = {}
    deltas: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
    finished: set[int] = set()
    whole = False
    for event in events:
        kind, index = string_of(event.get("type")), _index(event, "output_index")
        if kind in _RESPONSE_DELTAS:
            deltas[index, kind].append(string_of(event.get("delta")) or "")
        elif kind in ("response.output_item.added", "response.output_item.done"):
            items[index] = dict(object_of(event.get("item")))
            finished |= {index} if kind.endswith("done") else set()
        elif kind == "error" or event.get("error"):
            body["error"] = event.get("error") or event
        elif "response" in event:
            body |= object_of(event["response"])
            whole = kind in ("response.completed", "response.incomplete")
    for (index, kind), pieces in deltas.items():
        if index not in finished:
            items[index] = items.get(index, {}) | _RESPONSE_DELTAS[kind]("".join(pieces))
    body["output"] = body.get("output") or [items[index] for index in sorted(items)]
    return body, whole


_BLOCK_FIELDS = {"text": "text", "thinking": "thinking", "signature": "signature", "partial_json": "input"}


@dataclass(slots=True)
class _Block:
    fields: Object
    pieces: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, delta: Mapping[str, Json]) -> None:
        if delta.get("type") == "compaction_delta":  # the one delta that holds whole values
            self.fields |= {name: value for name, value in delta.items() if name != "type"}
        for name, piece in delta.items():
            if name in _BLOCK_FIELDS and type(piece) is str:
                self.pieces[_BLOCK_FIELDS[name]].append(piece)

    def whole(self) -> Object:
        joined: Object = {name: "".join(pieces) for name, pieces in self.pieces.items()}
        if "input" in joined:
            joined["input"] = read_arguments(joined["input"])
        return self.fields | joined


def _messages(events: Sequence[Object]) -> Assembled:
    body: Object = {}
    usage: Object = {}
    blocks: defaultdict[int, _Block] = defaultdict(lambda: _Block({"type": "text"}))
    for event in events:
        match event.get("type"):
            case "content_block_delta":
                blocks[_index(event, "index")].add(object_of(event.get("delta")))
            case "content_block_start":
                blocks[_index(event, "index")] = block = _Block(dict(object_of(event.get("content_block"))))
                if block.fields.get("type") == "fallback":  # another model has taken over
                    body["model"] = object_of(block.fields.get("to")).get("model")
            case "content_block_stop" if event.get("incomplete"):  # which the unstreamed reply leaves out
                blocks.pop(_index(event, "index"), None)
            case "message_start":
                body |= object_of(event.get("message"))
                # The count of output tokens here is a placeholder until `message_delta` brings the total.
                usage = {**object_of(body.get("usage")), "output_tokens": None}
            case "message_delta":
                body |= object_of(event.get("delta"))
                usage |= {name: count for name, count in object_of(event.get("usage")).items() if count is not None}
            case "error":
                body["error"] = event.get("error") or event
    body |= {"usage": usage} | ({"content": [blocks[index].whole() for index in sorted(blocks)]} if blocks else {})
    stopped = bool(body.get("stop_reason")) or (bool(events) and events[-1].get("type") == "message_stop")
    return body, stopped and "error" not in body


def _index(fields: Object, name: str) -> int:
    index = fields.get(name)
    return index if type(index) is int else 0


_ASSEMBLERS: dict[Api, Callable[[Sequence[Object]], Assembled]] = {
    "chat": _chat,
    "responses": _responses,
    "messages": _messages,
}
