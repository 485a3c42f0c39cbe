"""A recorded tool call as Python again: JSON back into the function's own types, and its exception."""

import builtins
import inspect
import sys
import typing
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter

from spanlab.model import Json, as_text
from spanlab.model.signatures import annotations_of, signature_of
from spanlab.recordings.comparable import unwrapped
from spanlab.recordings.matching import ToolAsked
from spanlab.recordings.steps import ToolStep
from spanlab.sdk.serialising import to_json
from spanlab.wire import parse_json


class ToolTypes:
    """What a marked function's signature says about its arguments and its result."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = inspect.unwrap(function)
        try:
            parameters = list(signature_of(function).parameters.values())
        except TypeError, ValueError:
            parameters = []
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._defaults = parse_json(to_json(defaults))
        self._adapters: dict[str, TypeAdapter[Any] | None] = {}

    def asked(self, name: str, arguments: Json) -> ToolAsked:
        return ToolAsked(name, arguments, self._defaults, lambda recorded: self._validated(recorded, arguments))

    def _validated(self, recorded: Json, passed: Json) -> Json:
        # Frameworks record a tool's only argument bare, or spread its fields out when it is an object.
        needed = [name for name in passed if name not in self._defaults] or list(passed)
        if (
            len(needed) == 1
            and not (isinstance(recorded, dict) and needed[0] in recorded)
            and recorded not in ({}, None)
        ):
            nameless = isinstance(recorded, dict) and recorded.keys() == {"input"}
            recorded = {needed[0]: recorded["input"] if nameless else recorded}
        if not isinstance(recorded, dict):
            return recorded
        return parse_json(to_json({name: self._typed(name, value) for name, value in recorded.items()}))

    def result(self, step: ToolStep) -> object:
        """Raises what the tool raised."""
        if step.error is not None:
            raise _exception(step.error_type, step.error)
        value = step.result
        streams = inspect.isgeneratorfunction(self._function) or inspect.isasyncgenfunction(self._function)
        if streams:
            return value if isinstance(value, list) else [value]
        if not step.exact:
            # A framework's record is the text that the model was shown, or that text read as JSON.
            if self._hint("return") is str:
                return as_text(value)
            if isinstance(value, str) and (self._adapter("return") or value.startswith(("{", "["))):
                return self._typed("return", unwrapped(value), value)
        return self._typed("return", value)

    def _hint(self, name: str) -> Any:
        annotations = annotations_of(self._function)
        # One at a time, since any one annotation may name a type that is imported only for type checkers.
        holder = type("Holder", (), {"__annotations__": {name: annotations.get(name, Any)}})
        try:
            return typing.get_type_hints(holder, getattr(self._function, "__globals__", {}), {})[name]
        except Exception:
            return Any

    def _adapter(self, name: str) -> TypeAdapter[Any] | None:
        if name not in self._adapters:
            self._adapters[name] = None
            if (hint := self._hint(name)) is not Any:
                with suppress(Exception):  # pydantic has no schema for the type
                    self._adapters[name] = TypeAdapter(hint)
        return self._adapters[name]

    def _typed(self, name: str, *forms: Json) -> object:
        """The first form that is valid for the annotation, or else the first as it is. Always a fresh copy."""
        if adapter := self._adapter(name):
            for form in forms:
                with suppress(Exception):  # a user's validator may raise anything
                    return adapter.validate_json(to_json(form))
        return parse_json(to_json(forms[0]))


def _exception(qualified: str | None, said: str) -> Exception:
    """Of the recorded class if that is already loaded. A name in a file never causes an import."""
    module, _, name = (qualified or "RuntimeError").rpartition(".")
    message = "" if said == name else said.removeprefix(f"{name}: ")
    kind = vars(sys.modules.get(module, builtins)).get(name) if module in sys.modules or not module else None
    if not (isinstance(kind, type) and issubclass(kind, Exception)):
        kind = _loaded_class(name) or type(name, (Exception,), {"__module__": module or __name__})
    for argument in (message, unwrapped(message)):  # KeyError prints its argument's repr
        with suppress(Exception):
            if str(error := kind(argument)) == message:
                return typing.cast(Exception, error)
    # Its constructor wants more than a message, which was not recorded.
    stand_in: Any = type(name, (kind,), {"__module__": kind.__module__, "__str__": lambda _: message})
    return typing.cast(Exception, stand_in.__new__(stand_in, message))


def _loaded_class(name: str) -> type[Exception] | None:
    """A program that was traced as `__main__` has its classes under another module's name in a test."""
    found: set[type[Exception]] = set()
    classes: list[type[Exception]] = [Exception]
    for kind in classes:
        classes += type.__subclasses__(kind)
        if kind.__name__ == name and kind.__module__ != __name__ and kind.__mro__[1].__name__ != name:
            found.add(kind)
    return found.pop() if len(found) == 1 else None
