"""Carrying the current span into threads, which Python starts with an empty context."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from typing import Any

from opentelemetry.context import Context, attach, detach, get_current
from opentelemetry.trace import INVALID_SPAN, get_current_span, set_span_in_context

from spanlab.sdk.scope import current_scope, with_scope


class _Inherited(Context):
    """The context that a thread started under. Its span and tags lapse, since a worker may go on to unrelated work.

    OpenTelemetry reads a context through `get`, and derives another through `copy`.
    """

    def __init__(self, carried: Context) -> None:
        self._held = Context(carried.copy())
        super().__init__(self._held)

    def get(self, key: str, default: Any = None) -> Any:
        return self._now().get(key, default)

    def copy(self) -> dict[str, object]:
        return self._now().copy()

    def _now(self) -> Context:
        held = self._held
        span = get_current_span(held)
        if span.is_recording():
            return held
        scope = current_scope(held)
        # A remote parent has no end to see, and holds for the whole process.
        ended = getattr(span, "end_time", None) is not None
        block = scope.block
        while block is not None and not block.is_open:
            block = block.outer
        if ended or block is not scope.block:
            tags, conversation = (block.tags, block.conversation) if block else ((), None)
            scope = replace(scope, tags=tags, conversation=conversation, block=block)
            if ended:
                scope, held = replace(scope, judge=False, call=None), set_span_in_context(INVALID_SPAN, held)
            held = self._held = with_scope(scope, held)
        return held


def _run_in(carried: Context, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = attach(carried)
    try:
        return function(*args, **kwargs)
    finally:
        detach(token)


def _carry_into_jobs(pool: type, method: str) -> None:
    submit = getattr(pool, method)

    # An empty context is carried too: a pool's thread may have been started inside some earlier span.
    @functools.wraps(submit)
    def carrying(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if args:
            args = (functools.partial(_run_in, get_current(), args[0]), *args[1:])
        elif "func" in kwargs:
            kwargs["func"] = functools.partial(_run_in, get_current(), kwargs["func"])
        return submit(self, *args, **kwargs)

    setattr(pool, method, carrying)


def _carry_into_threads() -> None:
    start = threading.Thread.start

    @functools.wraps(start)
    def carrying(thread: threading.Thread) -> None:
        if carried := get_current():
            run, inherited = thread.run, _Inherited(carried)

            def run_inside() -> None:
                vars(thread).pop("run", None)
                _run_in(inherited, run)

            vars(thread)["run"] = run_inside
        start(thread)

    threading.Thread.start = carrying  # type: ignore[method-assign,assignment]


@functools.cache
def carry_context() -> None:
    """From now on, a thread or a pool's job runs under the span that was current when it was started or submitted."""
    _carry_into_threads()
    _carry_into_jobs(ThreadPoolExecutor, "submit")
    for method in ("apply_async", "_map_async", "imap", "imap_unordered"):
        _carry_into_jobs(ThreadPool, method)
