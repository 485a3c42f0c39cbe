"""`@operation`, `@tool`, `@llm` and `@memory`. Each works bare, or with a name and tags."""

import functools
from collections.abc import Callable
from typing import Any, Protocol, overload

from spanlab.model import UsageError
from spanlab.sdk.answers import current_answerer, marked_tools, stand_in
from spanlab.sdk.provider import current_provider
from spanlab.sdk.scope import Tags
from spanlab.sdk.steps.model_step import ModelStep, default_model
from spanlab.sdk.steps.step import Parameters, Step
from spanlab.sdk.steps.wrapping import Call, traced

_MEMORY_OPERATIONS = {"read": "search_memory", "write": "upsert_memory"}


class Decorator(Protocol):
    def __call__[F: Callable[..., Any]](self, target: F, /) -> F: ...


def decorator(target: Any, name: str | None, decorate: Callable[[Any, str], Any]) -> Any:
    """Sort out `@d`, `@d()`, `@d("name")` and `@d(name=...)`, above or below `@staticmethod` and `@classmethod`."""
    if target is None or isinstance(target, str):
        return lambda given: decorator(given, target or name, decorate)
    if isinstance(target, staticmethod | classmethod):
        return type(target)(decorator(target.__func__, name, decorate))
    if not callable(target):
        raise UsageError(f"spanlab's decorators go on functions, not on a {type(target).__name__}. Put it innermost.")
    named = target.func if isinstance(target, functools.partial) else target
    return decorate(target, name or getattr(named, "__name__", type(named).__name__))


def _marked(function: Any, step: Step) -> Any:
    if isinstance(function, type):
        raise UsageError(f"{function.__name__} is a class, which only @spanlab.agent takes. Decorate its methods.")
    parameters = Parameters(function)
    is_tool = step.kind == "tool"

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        answerer = current_answerer(step.name) if is_tool else None
        if answerer is None and current_provider() is None:
            return None
        arguments = parameters.named(args, kwargs)
        body = function if answerer is None else stand_in(answerer, step.name, arguments, function)
        return Call(step, step.start(arguments), body)

    if is_tool:
        marked_tools[step.name] = function
    return traced(function, begin)


@overload
def operation[F: Callable[..., Any]](target: F, /, *, name: str | None = None, tags: Tags = ()) -> F: ...
@overload
def operation(target: str | None = None, /, *, name: str | None = None, tags: Tags = ()) -> Decorator: ...
def operation(target: Any = None, /, *, name: str | None = None, tags: Tags = ()) -> Any:
    """Record each call as a named step, with its arguments, result, duration and exception."""
    return decorator(target, name, lambda function, name: _marked(function, Step("operation", name, tags)))


@overload
def tool[F: Callable[..., Any]](target: F, /, *, name: str | None = None, tags: Tags = ()) -> F: ...
@overload
def tool(target: str | None = None, /, *, name: str | None = None, tags: Tags = ()) -> Decorator: ...
def tool(target: Any = None, /, *, name: str | None = None, tags: Tags = ()) -> Any:
    """Record each call as a tool call. Under `recorded()`, the recording can answer in the function's place."""
    return decorator(target, name, lambda function, name: _marked(function, Step("tool", name, tags)))


@overload
def llm[F: Callable[..., Any]](
    target: F, /, *, name: str | None = None, tags: Tags = (), model: str | None = None, provider: str | None = None
) -> F: ...
@overload
def llm(
    target: str | None = None,
    /,
    *,
    name: str | None = None,
    tags: Tags = (),
    model: str | None = None,
    provider: str | None = None,
) -> Decorator: ...
def llm(
    target: Any = None,
    /,
    *,
    name: str | None = None,
    tags: Tags = (),
    model: str | None = None,
    provider: str | None = None,
) -> Any:
    """Record each call as a model call, for a model that no client instrumentation sees."""

    def decorate(function: Any, name: str) -> Any:
        return _marked(function, ModelStep(name, tags, model or default_model(function), provider))

    return decorator(target, name, decorate)


@overload
def memory[F: Callable[..., Any]](access: F, /) -> F: ...
@overload
def memory(access: str = "read", /, *, name: str | None = None, tags: Tags = ()) -> Decorator: ...
def memory(access: Any = "read", /, *, name: str | None = None, tags: Tags = ()) -> Any:
    """Record each call as a "read" from memory, which is the default, or a "write" to it."""
    if not isinstance(access, str):
        return memory("read", name=name, tags=tags)(access)
    known = _MEMORY_OPERATIONS.get(access.strip().lower())
    if known is None:
        raise UsageError(f'@spanlab.memory takes "read" or "write", not {access!r}.')
    return decorator(None, name, lambda function, name: _marked(function, Step("memory", name, tags, known)))
