"""Cuts a file of OTLP protobuf into small requests, however large the requests in it are."""

from collections.abc import Iterator
from io import BufferedReader
from typing import Any

from spanlab.formats import otlp_protobuf
from spanlab.formats.deferring import deferred
from spanlab.formats.framing import FieldReader, field
from spanlab.formats.intake import Intake
from spanlab.formats.problems import FormatError

PIECE_BYTES = 4 * 2**20

_CHILDREN = 2


def requests(stream: BufferedReader[Any]) -> Iterator[bytes]:
    fields = FieldReader(stream)
    while first := stream.peek(1)[:1]:
        if first != b"\n":
            fields.read(4)
            continue
        _, length = fields.header()
        if length <= PIECE_BYTES:
            yield field(1, fields.read(length))
            continue
        resource = bytearray()
        for scope, piece in deferred(_scopes(fields, fields.offset + length, resource)):
            yield field(1, bytes(resource) + (piece if scope is None else field(_CHILDREN, bytes(scope) + piece)))


def _scopes(fields: FieldReader, end: int, resource: bytearray) -> Iterator[tuple[bytearray | None, bytes]]:
    """Runs of whole scopes, or runs of records with the scope that they belong to."""
    run = bytearray()
    for length in _children(fields, end, resource):
        if length <= PIECE_BYTES:
            run += field(_CHILDREN, fields.read(length))
        else:
            scope = bytearray()
            yield from ((scope, records) for records in _records(fields, fields.offset + length, scope))
        if len(run) >= PIECE_BYTES:
            yield None, bytes(run)
            run.clear()
    yield None, bytes(run)


def _records(fields: FieldReader, end: int, scope: bytearray) -> Iterator[bytes]:
    run = bytearray()
    for length in _children(fields, end, scope):
        run += field(_CHILDREN, fields.read(length))
        if len(run) >= PIECE_BYTES:
            yield bytes(run)
            run.clear()
    yield bytes(run)


def _children(fields: FieldReader, end: int, description: bytearray) -> Iterator[int]:
    """The length of each child, which the caller must read. Fields 1 and 3 describe them all."""
    while fields.offset < end:
        number, length = fields.header()
        if number == _CHILDREN:
            yield length
            continue
        content = fields.read(length)
        if number in (1, 3):
            description += field(number, content)
        if len(description) > PIECE_BYTES:
            raise FormatError("a resource or a scope is too large")


def read_request(body: bytes, intake: Intake) -> None:
    """Nothing in a file says which signal it holds."""
    (otlp_protobuf.read_logs if otlp_protobuf.holds_logs(body) else otlp_protobuf.read_spans)(body, intake)
