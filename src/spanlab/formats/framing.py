"""Protobuf's length-prefixed fields. Its library cannot join serialised messages, or parse one from a stream."""

import re
from typing import IO

from spanlab.formats.problems import FormatError
from spanlab.formats.values import MAX_RECORD_BYTES, TOO_LARGE

_LENGTH_PREFIXED = 2
# Field 1 and its length, then field 1, 2 or 3 of a resource's group. The Collector's file exporter puts four bytes of
# length before each request.
_START = re.compile(rb"(?:[\x00-\x08]...)?\n[\x80-\xff]{0,5}[\x00-\x7f][\n\x12\x1a]", re.DOTALL)


def is_protobuf(head: bytes) -> bool:
    """Field 1's tag is also a line feed. Field 2's, which every request with a record has, is in no text."""
    return _START.match(head) is not None and b"\x12" in head


def field(number: int, content: bytes) -> bytes:
    """For a field number under 16, whose tag is one byte."""
    head, length = bytearray([number << 3 | _LENGTH_PREFIXED]), len(content)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    head.append(length)
    return bytes(head) + content


class FieldReader:
    """Reads the levels of a request above its records, where every field is length-prefixed."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.offset = 0

    def read(self, size: int) -> bytes:
        if size > MAX_RECORD_BYTES:
            raise FormatError(TOO_LARGE)
        content = self._stream.read(size)
        self.offset += len(content)
        if len(content) < size:
            raise FormatError("the protobuf data is cut short")
        return content

    def varint(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            byte = self.read(1)[0]
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
        raise FormatError("not valid OTLP protobuf")

    def header(self) -> tuple[int, int]:
        """The next field's number and length."""
        tag = self.varint()
        if tag & 7 != _LENGTH_PREFIXED:
            raise FormatError("not valid OTLP protobuf")
        return tag >> 3, self.varint()
