"""Attribute values come from any sender, so each is read by its shape and a wrong one counts as absent."""

import ast
import json
import re
from collections.abc import Mapping
from typing import Any

import orjson

from spanlab.model import Attributes, Json
from spanlab.wire import dump_json, parse_json
from spanlab.wire.shapes import list_of, object_of

# What OpenInference, Strands and Google ADK write in place of content that they were told not to record.
_HIDDEN = frozenset({"__REDACTED__", "[REDACTED]", "<elided>"})
_MOST_TOKENS = 2**40
_DEEPEST = 200
_LONGEST_REPR = 20_000
_FOREIGN_ESCAPE = re.compile(r"""\\[^'"nrtxuU]""")
_INDEXED = re.compile(r"([0-9]{1,6})\.(.+)")


def text(value: Any) -> str | None:
    return value if type(value) is str and value else None


def shown(value: Any) -> Any:
    """The value, or None when it is a placeholder for hidden content."""
    return None if type(value) is str and len(value) < 13 and value in _HIDDEN else value


def count(value: Any) -> int | None:
    """A number of tokens. Zipkin and some proxies turn numbers into text, and JavaScript sends them as doubles."""
    if type(value) is not int:
        value = number(value)
        if value is None:
            return None
    return int(value) if 0 <= value < _MOST_TOKENS else None


def number(value: Any) -> float | None:
    if type(value) is str and len(value) < 30:
        value = parse_json(value)
    return float(value) if type(value) in (int, float) and 0 <= value < _MOST_TOKENS else None


def strings(value: Any) -> list[str]:
    """A list of strings, which may have been written as JSON or as one bare string."""
    if type(value) is list and len(value) == 1 and text(value[0]):
        return value
    items = [value] if type(value := loaded(value)) is str else list_of(value)
    return [item for item in items if type(item) is str and item]


def loaded(value: Any) -> Json:
    """A value that is a JSON object or list, whether it is text, already parsed or yet to be made. Other text stays."""
    if type(value) is str:
        return _parsed(value) if value[:1] in "[{" else shown(value)
    return value() if callable(value) else value


def decoded(value: Any) -> Json:
    """A user's value from a sender that writes everything as JSON, strings included."""
    if type(value) is not str:
        return value
    parsed = _parsed(value)
    if parsed is not value and len(value) > 2 * _DEEPEST and value.count("[") + value.count("{") > _DEEPEST:
        try:
            orjson.dumps([[[parsed]]])
        except orjson.JSONEncodeError:
            # Nested more deeply than the store and the pages can write back.
            return value
    return parsed


def guessed(value: Any) -> Json:
    """A user's value from a sender that writes strings bare and anything else as JSON."""
    if type(value) is not str:
        return value
    if value[:1] in '[{"':
        return decoded(value)
    # `42` is a number, but `1.10` is text, since as a number it would be written differently.
    if len(value) < 25 and value[0] in "-0123456789tf":
        scalar = _parsed(value)
        return scalar if dump_json(scalar).decode() == value else value
    return shown(value)


def literal(value: Json) -> Json:
    """The data in a Python `repr`, which some frameworks record in place of JSON. Anything else stays."""
    if type(value) is str and len(value) < _LONGEST_REPR and value[:1] in "{['\"":
        # No repr has such an escape, and Python's parser would print a warning about it in the traced program.
        if _FOREIGN_ESCAPE.search(value.replace("\\\\", "")):
            return value
        try:
            return orjson.loads(orjson.dumps(ast.literal_eval(value)))
        except ValueError, SyntaxError, TypeError, MemoryError, RecursionError:
            pass
    return value


def indexed(attributes: Attributes, prefix: str) -> list[dict[str, Any]]:
    """The list that was flattened into `PREFIX.0.field`, `PREFIX.1.field` and so on. The prefix ends with its dot."""
    items: dict[int, dict[str, Any]] = {}
    start = len(prefix)
    for key in [key for key in attributes if key.startswith(prefix)]:
        if match := _INDEXED.match(key, start):
            items.setdefault(int(match[1]), {})[match[2]] = attributes[key]
    return [items[index] for index in sorted(items)]


def dig(value: Json, *path: str | int) -> Json:
    """The value at this path of fields and positions, if there is one."""
    for step in path:
        if isinstance(step, str):
            value = object_of(value).get(step)
        elif value := list_of(value) or None:
            value = value[step]
    return value


def loaded_object(value: Any) -> Mapping[str, Json]:
    return object_of(loaded(value))


def _parsed(value: str) -> Json:
    # JSON that was cut short and lines such as `[INFO] ready` are common, and a parse that fails is slow.
    if value[:1] in "[{" and not value.rstrip().endswith(("]", "}")):
        return shown(value)
    try:
        return orjson.loads(value)
    except orjson.JSONDecodeError:
        lenient = parse_json(value)
    if lenient is None:
        return shown(value)
    # It holds NaN or half a surrogate pair, which nothing downstream can store.
    return json.loads(json.dumps(lenient, ensure_ascii=False).encode(errors="replace"), parse_constant=lambda _: None)
