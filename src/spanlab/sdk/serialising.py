"""Users' arguments and results as JSON. No object makes this raise, and no iterator is consumed."""

import dataclasses
import re
from collections import deque
from collections.abc import Mapping, Set
from decimal import Decimal
from os import PathLike
from string.templatelib import Interpolation, Template, convert
from typing import cast

import orjson

from spanlab.model import Json

MAX_BYTES = 32 * 1024 * 1024
"""A larger value is recorded as a note of its size and its start."""
_MAX_DEPTH = 64
_MAX_REPR = 2000
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+>")
_OPTIONS = orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_PASSTHROUGH_DATACLASS


def to_json(value: object) -> str:
    try:
        data = orjson.dumps(value, _plain, _OPTIONS)
    except TypeError:
        data = orjson.dumps(_carefully(value, ()))
    if len(data) > MAX_BYTES:
        data = orjson.dumps(f"<{len(data):,} bytes of JSON, starting {data[:_MAX_REPR].decode(errors='ignore')}>")
    return data.decode()


def _plain(value: object) -> Json:
    """One step towards JSON, for a type that orjson does not know."""
    kind = type(value)
    if hasattr(kind, "model_dump") and hasattr(kind, "__pydantic_serializer__"):
        return kind.model_dump(value, warnings=False)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind) if field.repr}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return sorted(value, key=_label)
    if isinstance(value, tuple):
        return dict(zip(kind._fields, value, strict=True)) if hasattr(kind, "_fields") else list(value)
    if isinstance(value, deque):
        return list(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return f"<{len(value):,} bytes>"
    if isinstance(value, Template):
        return "".join(_filled(part) if isinstance(part, Interpolation) else part for part in value)
    return str(value) if isinstance(value, Decimal | PathLike) else _label(value)


def _filled(field: Interpolation[object]) -> str:
    """As an f-string would, though a template's format may be one that only its own library knows."""
    value = convert(field.value, field.conversion)
    try:
        return format(value, field.format_spec)
    except TypeError, ValueError:
        return str(value)


def _label(value: object) -> str:
    """Many reprs hold an address, which would make two equal calls look different."""
    kind = type(value)
    try:
        text = f"<{kind.__qualname__}>" if kind.__repr__ is object.__repr__ else repr(value)
    except Exception:
        return f"<{kind.__qualname__}>"
    return (
        _ADDRESS.sub(">", text)
        if len(text) <= _MAX_REPR
        else f"<{kind.__qualname__}, with a repr of {len(text):,} characters>"
    )


def _carefully(value: object, path: tuple[int, ...]) -> Json:
    """For what orjson refuses: cycles, lone surrogates, huge integers, odd keys, and objects that raise."""
    if issubclass(type(value), str):  # not `isinstance`, which asks a lazy proxy for its class
        return str.encode(cast("str", value), "utf-16", "surrogatepass").decode("utf-16", "replace")
    if id(value) in path or len(path) > _MAX_DEPTH:
        return "<cycle>" if id(value) in path else "<too deep>"
    path += (id(value),)
    try:
        if isinstance(value, dict):
            return {_carefully(str(key), ()): _carefully(item, path) for key, item in list(value.items())}
        if type(value) in (list, tuple):
            return [_carefully(item, path) for item in list(value)]  # type: ignore[call-overload]
        try:
            return orjson.Fragment(orjson.dumps(value, option=_OPTIONS))
        except TypeError:
            return _carefully(_plain(value), path)
    except Exception:
        return _carefully(_label(value), ())
