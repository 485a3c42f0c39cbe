"""Bodies come from servers and frameworks that follow the references loosely, so every field is read by its shape."""

import json
from collections.abc import Mapping, Sequence

import orjson

from spanlab.model import Json


def object_of(value: Json) -> Mapping[str, Json]:
    return value if isinstance(value, dict) else {}


def list_of(value: Json) -> Sequence[Json]:
    return value if isinstance(value, (list, tuple)) else ()


def objects_of(value: Json) -> list[dict[str, Json]]:
    return [item for item in list_of(value) if isinstance(item, dict)]


def string_of(value: Json) -> str | None:
    return value if isinstance(value, str) else None


def first_of(fields: Mapping[str, Json], *names: str) -> Json:
    """The value of the first of these fields that has one."""
    for name in names:
        if (value := fields.get(name)) is not None:
            return value
    return None


def present(**fields: Json) -> dict[str, Json]:
    """An object of the fields that have a value."""
    return {name: value for name, value in fields.items() if value is not None}


def parse_json(text: str | bytes) -> Json:
    """The value, or None when the text is not JSON."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        pass
    try:
        # Python and Node both write lone surrogates, and Python writes NaN; orjson refuses them.
        return json.loads(text)
    except ValueError, RecursionError:
        return None


def dump_json(value: Json) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        return json.dumps(value, separators=(",", ":"), default=str).encode()
