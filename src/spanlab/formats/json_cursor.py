"""A position in a stream of text, from which JSON values can be parsed without holding the rest."""

import json
import re
from typing import TextIO

import orjson

from spanlab.formats.problems import FormatError
from spanlab.formats.values import MAX_JSON_VALUES, TOO_DEEP, TOO_MANY, json_values
from spanlab.model import Json

_READ_CHARS = 2**20
_NOT_BLANK = re.compile(r"[^\s\ufeff]")
_ANOTHER_LINE = re.compile(r"\s*\n\{")
_UNDECODED = re.compile("[\udc80-\udcff]")
_NOT_UTF8 = "the text is not UTF-8; save the file as UTF-8"
CROWDED = f"one record has {TOO_MANY}"
_DECODER = json.JSONDecoder()
# A token cut by the end of a slice fails this close to it at most: `-Infinity`, or a pair of \u escapes.
_TOKEN_CHARS = 12


class SyntaxProblem(FormatError):
    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


class Oversized(Exception):
    """The value does not end within the length that was allowed."""


class Cursor:
    """Bytes that did not decode are expected as surrogate escapes."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._text = ""
        self._at = 0
        self._guess = 0
        self.line = 1
        self.column = 0
        self.offset = 0
        self.values = 0
        """About how many `value` has made, with those inside them."""

    def ahead(self, size: int) -> str:
        """The next `size` characters, or all that are left."""
        self._hold(size)
        return self._text[self._at : self._at + size]

    def advance(self, size: int) -> None:
        end = self._at + size
        last = self._text.rfind("\n", self._at, end)
        if last < 0:
            self.column += size
        else:
            self.line += self._text.count("\n", self._at, end)
            self.column = end - last - 1
        self._at = end
        self.offset += size

    def peek(self) -> str:
        """Moves to the next character that is not blank and returns it, or "" at the end."""
        return self.ahead(1) if self.seek(_NOT_BLANK, longest=1) else ""

    def seek(self, pattern: re.Pattern[str], longest: int = 256) -> bool:
        """Moves to the start of the next match, or to the end."""
        while True:
            more = self._hold(2 * longest)
            if found := pattern.search(self._text, self._at):
                self.advance(found.start() - self._at)
                return True
            self.advance(len(self._text) - self._at - (longest if more else 0))
            if not more:
                return False

    def whole_line(self, limit: int) -> dict[str, Json] | None:
        """The object that is the rest of this line, if it is one. This is the quick way through JSON Lines."""
        searched = 0
        while (end := self._text.find("\n", self._at + searched)) < 0:
            searched = len(self._text) - self._at
            if searched > limit or not self._hold(searched + 1):
                return None
        if end - self._at > limit or "}" not in self._text[end - 2 : end]:
            return None
        try:
            value: dict[str, Json] = orjson.loads(self._text[self._at : end])
        except orjson.JSONDecodeError:
            return None
        self.column += end - self._at
        self.offset += end - self._at
        self._at = end
        return value

    def value(self, limit: int) -> Json:
        """The value that starts here. After SyntaxProblem or Oversized the position is unchanged."""
        # Parsing a slice keeps the cost of a failure, which counts the lines before it, to the size of the value.
        size = min(max(self._guess, 1024), limit)
        while True:
            piece = self.ahead(size)
            last = len(piece) < size
            if len(piece) > MAX_JSON_VALUES and json_values(piece) > MAX_JSON_VALUES:
                raise SyntaxProblem(CROWDED, self.line)
            try:
                value, end = _DECODER.raw_decode(piece)
            except json.JSONDecodeError as error:
                cut = error.pos >= len(piece) - _TOKEN_CHARS or error.msg.startswith("Unterminated")
                if last or not cut:
                    self._guess = 0
                    raise self._explained(error, piece) from None
            except RecursionError:
                raise SyntaxProblem(TOO_DEEP, self.line) from None
            except ValueError:
                raise SyntaxProblem("a number has too many digits", self.line) from None
            else:
                if last or end < len(piece) - 2:
                    if not piece.isascii() and (undecoded := _UNDECODED.search(piece, 0, end)):
                        raise SyntaxProblem(_NOT_UTF8, self.line + piece.count("\n", 0, undecoded.start()))
                    self._guess = 2 * end
                    self.values += json_values(piece[:end])
                    self.advance(end)
                    return value
            if size >= limit:
                raise Oversized
            size = min(size * 4, limit)

    def _explained(self, error: json.JSONDecodeError, piece: str) -> SyntaxProblem:
        first_line = piece.partition("\n")[0].rstrip("\r")
        # A line of JSON Lines that was cut makes the parser fail at its end, or somewhere in the lines after it.
        if error.pos >= len(first_line) and _ANOTHER_LINE.match(piece, len(first_line)):
            return SyntaxProblem("the JSON on this line is cut short", self.line)
        line = self.line + error.lineno - 1
        if error.msg.startswith("Unterminated") or not piece[error.pos : error.pos + _TOKEN_CHARS].strip():
            return SyntaxProblem("the JSON that starts on this line is cut short", self.line)
        column = error.colno + (self.column if error.lineno == 1 else 0)
        return SyntaxProblem(f"not valid JSON at column {column}: {error.msg.removesuffix(' at').lower()}", line)

    def _hold(self, size: int) -> bool:
        """Whether `size` characters are left."""
        while (missing := size - (len(self._text) - self._at)) > 0:
            more = self._stream.read(max(missing, _READ_CHARS))
            if not more:
                return False
            self._text, self._at = self._text[self._at :] + more, 0
        return True
