"""The seam where a recording answers in place of a function marked with `@tool`."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol, cast

import orjson
from opentelemetry.context import create_key, get_value, set_value

from spanlab.model import Json
from spanlab.sdk.scope import inside
from spanlab.sdk.serialising import to_json
from spanlab.sdk.steps.wrapping import body_of


@dataclass(frozen=True, slots=True)
class ToolRequest:
    name: str
    arguments: Json
    """By name, as they are recorded but not yet redacted."""
    function: Callable[..., Any]


class Answerer(Protocol):
    def answers(self, name: str, /) -> bool:
        """False for a tool that is to run for real."""

    def __call__(self, request: ToolRequest, /) -> object:
        """The tool's result (for a generator, the list of its items). Raises what the tool raised."""


everywhere: list[Answerer] = []
"""The last of these answers in threads that were running before `answering_tools`, and so lack its context."""

marked_tools: dict[str, Callable[..., Any]] = {}
"""The latest function that was marked under each name."""

_KEY = create_key("spanlab-tool-answers")


def answering_tools(answerer: Answerer) -> AbstractContextManager[None]:
    """Inside the block, and the tasks and threads that it starts, marked tools do not run."""
    return inside(set_value(_KEY, answerer))


def current_answerer(name: str) -> Answerer | None:
    answerer = cast("Answerer | None", get_value(_KEY)) or next(reversed(everywhere), None)
    return answerer if answerer is not None and answerer.answers(name) else None


def stand_in(answerer: Answerer, name: str, arguments: object, function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of the same sort as `function` that gives the answer."""
    request = ToolRequest(name, orjson.loads(to_json(arguments)), function)

    def plain(*_: object, **__: object) -> Any:
        return answerer(request)

    async def coroutine(*_: object, **__: object) -> Any:
        return plain()

    def generator(*_: object, **__: object) -> Iterator[Any]:
        yield from plain()

    async def async_generator(*_: object, **__: object) -> AsyncIterator[Any]:
        for item in plain():
            yield item

    body = body_of(function)
    if inspect.iscoroutinefunction(body):
        return coroutine
    if inspect.isasyncgenfunction(body):
        return async_generator
    return generator if inspect.isgeneratorfunction(body) else plain
