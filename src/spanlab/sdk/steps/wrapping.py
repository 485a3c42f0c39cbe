"""Running a function, a coroutine, a generator or an async generator inside a span."""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from types import CoroutineType, TracebackType
from typing import Any

import orjson
from opentelemetry.context import Context, attach, get_current
from opentelemetry.trace import Span

from spanlab.sdk.scope import leave
from spanlab.sdk.serialising import to_json
from spanlab.sdk.spans import end_span, open_steps, record_error
from spanlab.sdk.steps.step import Step

MAX_ITEMS = 100_000
"""A generator may never end, so no more of its items than this are recorded."""


class Call:
    """One call's span. It is current inside each `with`, and an exception that leaves one ends it."""

    __slots__ = ("_items", "_token", "context", "function", "span", "step")

    def __init__(self, step: Step, span: Span, function: Callable[..., Any], within: Context | None = None) -> None:
        self.step, self.span, self.function = step, span, function
        self.context = step.inside(span, within)
        open_steps[span] = None
        self._items: list[str] | None = None

    def __enter__(self) -> None:
        self._token = attach(self.context)

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        # A generator may yield from inside a block of its own, which it must find again when it is resumed.
        self.context = get_current()
        leave(self._token, self.context)
        if error is not None:
            if self.span.is_recording():
                if self._items is not None:
                    self.step.record(self.span, self._yielded(), self.context)
                record_error(self.span, error)
            end_span(self.span)

    def yielded(self, item: object) -> None:
        if self._items is None:
            self._items = []
            open_steps[self.span] = self._abandon
        if len(self._items) < MAX_ITEMS:
            self._items.append(to_json(item))

    def finish(self, result: object) -> None:
        if self.span.is_recording():
            self.step.record(self.span, result, self.context)
        end_span(self.span)

    def finish_stream(self) -> None:
        self.finish(self._yielded())

    def _abandon(self) -> None:
        record_error(self.span, GeneratorExit())
        self.finish_stream()

    def _yielded(self) -> object:
        items = orjson.loads(f"[{','.join(self._items or ())}]")
        streams_text = self.step.kind in ("agent", "llm") and items and all(isinstance(item, str) for item in items)
        return "".join(items) if streams_text else items


type Begin = Callable[[tuple[Any, ...], dict[str, Any]], Call | None]
"""Starts a call's span, or gives None when the call is not traced."""


def body_of(function: Any) -> Any:
    """What `inspect` has to be asked, to learn which sort of function a callable is."""
    return function if inspect.isroutine(function) or isinstance(function, functools.partial) else function.__call__


def traced(function: Any, begin: Begin, like: Any = None) -> Any:
    """Wraps `function` in one of the same sort and signature, or in one of `like`'s."""
    like = function if like is None else like
    body = body_of(like)
    if inspect.isasyncgenfunction(body):
        wrapper: Any = _async_generator(function, begin)
    elif inspect.isgeneratorfunction(body):
        wrapper = _generator(function, begin)
    elif inspect.iscoroutinefunction(body):
        wrapper = _coroutine(function, begin)
    else:
        wrapper = _function(function, begin)
    return functools.wraps(like)(wrapper)


def _function(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = begin(args, kwargs)
        if call is None:
            return function(*args, **kwargs)
        with call:
            result = call.function(*args, **kwargs)
        if type(result) is CoroutineType:  # as when another decorator hides a coroutine function
            return _awaited(call, result)
        call.finish(result)
        return result

    return wrapper


async def _awaited(call: Call, pending: Coroutine[Any, Any, Any]) -> Any:
    with call:
        result = await pending
    call.finish(result)
    return result


def _coroutine(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = begin(args, kwargs)
        if call is None:
            return await function(*args, **kwargs)
        with call:
            result = await call.function(*args, **kwargs)
        call.finish(result)
        return result

    return wrapper


class _Untraced:
    """Async generators have no `yield from`, so an untraced one goes through the same loop as a traced one."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __enter__(self) -> None: ...
    def __exit__(self, *error: object) -> None: ...
    def yielded(self, item: object) -> None: ...
    def finish_stream(self) -> None: ...


def _generator(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        call = begin(args, kwargs)
        if call is None:
            return (yield from function(*args, **kwargs))
        with call:
            inner = call.function(*args, **kwargs)
        resume, given = inner.send, None
        while True:
            with call:
                try:
                    item = resume(given)
                except StopIteration as stop:
                    result = stop.value
                    break
            call.yielded(item)
            try:
                resume, given = inner.send, (yield item)
            except BaseException as error:
                resume, given = inner.throw, error
        call.finish_stream()
        return result

    return wrapper


def _async_generator(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        call = begin(args, kwargs) or _Untraced(function)
        with call:
            inner = call.function(*args, **kwargs)
        pending = _first_step(inner)
        while True:
            with call:
                try:
                    item = await pending
                except StopAsyncIteration:
                    break
            call.yielded(item)
            try:
                pending = inner.asend((yield item))
            except BaseException as error:
                pending = inner.athrow(error)
        call.finish_stream()

    return wrapper


def _first_step(inner: AsyncGenerator[Any, Any]) -> Any:
    """The wrapper closes `inner`. Were the event loop to know of both, it would close both at once, and fail."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda _: None)
    try:
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
