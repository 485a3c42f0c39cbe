"""A raw span or log record as one line of bytes, and back, with nothing lost. docs/storage.md gives the format."""

import os
from base64 import b64decode, b64encode
from collections.abc import Callable
from functools import lru_cache
from math import isfinite
from typing import Any, Protocol

import orjson

from spanlab.model import Attributes, Event, Link, LogRecord, RawSpan, Resource, Scope, SpanKey, Usage
from spanlab.store.rows import Claim

LONG_TEXT = 8192
_PIECE = 4096
_MESSAGE = '"role'


class Pieces(Protocol):
    """Somewhere to keep long text once, however many spans repeat it."""

    def keep(self, text: str) -> int: ...


class Encoder:
    """For one batch. With `pieces`, long text is kept there and the line holds only its numbers."""

    def __init__(self, pieces: Pieces | None = None) -> None:
        self._pieces = pieces
        self._longest = LONG_TEXT if pieces else 2**62
        self._heads: dict[tuple[int, int], tuple[bytes, Resource, Scope]] = {}

    def span(self, raw: RawSpan) -> bytes:
        pack = self._attributes
        events = raw.events and [[e.name, e.time_ns, pack(e.attributes), e.dropped_attributes] for e in raw.events]
        links = raw.links and [
            [k.trace_id, k.span_id, pack(k.attributes), k.dropped_attributes, k.trace_state, k.flags] for k in raw.links
        ]
        body = [raw.name, raw.end_ns - raw.start_ns, pack(raw.attributes), raw.kind, raw.status, raw.status_message]
        body += events, links, raw.trace_state, raw.flags, raw.dropped_attributes, raw.dropped_events, raw.dropped_links
        return self._head(raw.resource, raw.scope) + orjson.dumps(body)

    def log(self, log: LogRecord) -> bytes:
        body = [log.time_ns, log.event_name, self._value(log.body), self._attributes(log.attributes), log.observed_ns]
        body += log.severity, log.severity_text, log.flags, log.dropped_attributes
        return self._head(log.resource, log.scope) + orjson.dumps(body)

    def _head(self, resource: Resource, scope: Scope) -> bytes:
        key = id(resource), id(scope)
        if key not in self._heads:
            pack = Encoder()._attributes
            origin = [pack(resource.attributes), resource.dropped_attributes, resource.schema_url, scope.name]
            origin += scope.version, pack(scope.attributes), scope.dropped_attributes, scope.schema_url
            self._heads[key] = orjson.dumps(origin) + b"\t", resource, scope  # held, so that the ids stay theirs
        return self._heads[key][0]

    def _attributes(self, attributes: Attributes) -> dict[str, Any]:
        longest, packed = self._longest, {**attributes}
        for name, value in attributes.items():
            if len(value) >= longest if type(value) is str else type(value) is not int:
                packed[name] = self._value(value)
        return packed

    def _value(self, value: Any) -> Any:
        """JSON objects stand for what JSON lacks, so a real mapping is written as a list under `m`."""
        if isinstance(value, str):
            return value if self._pieces is None or len(value) < LONG_TEXT else _cut(value, self._pieces)
        if isinstance(value, float):
            return value if isfinite(value) else {"f": repr(value)}
        if isinstance(value, (list, tuple)):
            return [self._value(item) for item in value]
        if isinstance(value, bytes):
            return {"b": self._value(b64encode(value).decode())}
        if isinstance(value, dict):
            return {"m": [[name, self._value(item)] for name, item in value.items()]}
        return value


def _cut(text: str, pieces: Pieces) -> dict[str, Any]:
    """Cut between messages, counting from the start: a history that only grows is cut at the same places each time."""
    numbers, start = [], 0
    while len(text) - start >= _PIECE:
        following = text.find(_MESSAGE, start + _PIECE)
        end = text.rfind('"', start, following if following >= 0 else len(text))
        if end < start + _PIECE // 2:
            end = following if following >= 0 else len(text)
        numbers.append(pieces.keep(text[start:end]))
        start = end
    return {"p": numbers, "t": text[start:]}


def _no_pieces(number: int) -> str:
    raise LookupError(number)


class Decoder:
    def __init__(self, piece: Callable[[int], str] = _no_pieces) -> None:
        self._piece = piece

    def span(self, line: bytes, trace_id: str, span_id: str, parent_id: str | None, start_ns: int) -> RawSpan:
        head, _, body = line.partition(b"\t")
        name, length, attributes, kind, status, message, events, links, *rest = orjson.loads(body)
        unpack = self._attributes
        return RawSpan(
            trace_id,
            span_id,
            parent_id,
            name,
            start_ns,
            start_ns + length,
            unpack(attributes),
            *_origin(head),
            kind,
            status,
            message,
            tuple([Event(e[0], e[1], unpack(e[2]), e[3]) for e in events]),
            tuple([Link(k[0], k[1], unpack(k[2]), *k[3:]) for k in links]),
            *rest,
        )

    def log(self, line: bytes, trace_id: str, span_id: str) -> LogRecord:
        head, _, body = line.partition(b"\t")
        time_ns, name, content, attributes, *rest = orjson.loads(body)
        return LogRecord(
            trace_id, span_id, time_ns, name, self._value(content), self._attributes(attributes), *_origin(head), *rest
        )

    def _attributes(self, attributes: dict[str, Any]) -> Attributes:
        for name, value in attributes.items():
            if type(value) is dict or type(value) is list:
                attributes[name] = self._value(value)
        return attributes

    def _value(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._value(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "p" in value:
            return "".join([*map(self._piece, value["p"]), value["t"]])
        if "m" in value:
            return {name: self._value(item) for name, item in value["m"]}
        return float(value["f"]) if "f" in value else b64decode(self._value(value["b"]))


@lru_cache(maxsize=1024)
def _origin(head: bytes) -> tuple[Resource, Scope]:
    attributes, dropped, schema, name, version, scope_attributes, *rest = orjson.loads(head)
    resource = _resource(orjson.dumps(attributes), dropped, schema)
    return resource, Scope(name, version, Decoder()._attributes(scope_attributes), *rest)


@lru_cache(maxsize=1024)
def _resource(attributes: bytes, dropped: int, schema_url: str) -> Resource:
    return Resource(Decoder()._attributes(orjson.loads(attributes)), dropped, schema_url)


def digest(data: bytes) -> int:
    """A signed 64-bit hash that is the same in every process."""
    from hashlib import blake2b

    return int.from_bytes(blake2b(data, digest_size=8).digest(), signed=True)


def usage_fields(usage: Usage) -> tuple[int | None, ...]:
    return (
        usage.input_tokens,
        usage.output_tokens,
        usage.cache_read_tokens,
        usage.cache_write_tokens,
        usage.reasoning_tokens,
    )


def pack_claim(claim: Claim) -> bytes:
    """Everything but the first four fields, which are columns."""
    return orjson.dumps([*claim[4:-1], *usage_fields(claim.usage)] if claim.usage.known else claim[4:-1])


def unpack_claim(source: str, process: int, call_id: str | None, begin_ns: int, packed: bytes | str) -> Claim:
    values = orjson.loads(packed)
    return Claim._make((source, process, call_id, begin_ns, *values[:8], Usage(*values[8:])))


def pack_group(group: tuple[SpanKey, ...]) -> str:
    return " ".join([trace_id + span_id for trace_id, span_id in group])


def unpack_group(packed: str | None) -> tuple[SpanKey, ...]:
    return tuple([(key[:32], key[32:]) for key in packed.split()]) if packed else ()


def log_digest(log: LogRecord) -> int:
    """Log records have no id, so one that is sent again is known by its content."""
    return digest(Encoder().log(log).partition(b"\t")[2])


def new_revision() -> int:
    """Random, so that it never repeats after `clear`, or in another store."""
    return int.from_bytes(os.urandom(6))
