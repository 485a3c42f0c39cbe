"""Carrying the current span into threads and pools, which Python starts with an empty context."""

import functools
import multiprocessing.pool
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from opentelemetry.context import Context, attach, detach, get_current
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import INVALID_SPAN, get_current_span, set_span_in_context

from spanlab.sdk.origin import Origin
from spanlab.sdk.scope import current_scope, with_scope

DAEMON_SECONDS = 60.0
"""A daemon thread that outlives the span which started it by this long is a service, and no part of that run."""


class _Inherited(Context):
    """The context that a thread started under."""


class _DaemonInherited(_Inherited):
    """OpenTelemetry reads a context through `get`, and derives another through `copy`."""

    def get(self, key: str, default: Any = None) -> Any:
        return self._now().get(key, default)

    def copy(self) -> dict[str, object]:
        return self._now().copy()

    def _now(self) -> Context:
        return _still_running(Context(self), time.time_ns() - DAEMON_SECONDS * 1e9)


def _still_running(context: Context, when_ns: float) -> Context:
    """The context without its span, and without the tags of its `context()` blocks, where those had ended by then."""
    span, scope = get_current_span(context), current_scope(context)
    # A remote parent has no end to see, and holds for the whole process.
    if isinstance(span, ReadableSpan) and (span.end_time is None or span.end_time > when_ns):
        return context
    block = scope.block
    while block is not None and block.end_ns is not None and block.end_ns <= when_ns:
        block = block.outer
    tags, conversation = (block.tags, block.conversation) if block else ((), None)
    if block is not scope.block:
        scope = replace(scope, tags=tags, conversation=conversation, block=block)
    if isinstance(span, ReadableSpan):
        scope = replace(scope, tags=tags, conversation=conversation, judge=False, call=None)
        context = set_span_in_context(INVALID_SPAN, context)
    return with_scope(scope, context)


def _run_in(carried: Context, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = attach(carried)
    try:
        return function(*args, **kwargs)
    finally:
        detach(token)


def _run_from(origin: Origin, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return _run_in(origin.context(), function, *args, **kwargs)


@dataclass(frozen=True, slots=True)
class _Job:
    carried: Context
    function: Callable[..., Any]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _run_in(self.carried, self.function, *args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pool of processes pickles its jobs."""
        return functools.partial, (_run_from, Origin.of(self.carried), self.function)


def _carry_into_jobs(pool: type, method: str) -> None:
    submit = getattr(pool, method)

    # An empty context is carried too: a pool's worker may have been started inside some earlier span.
    @functools.wraps(submit)
    def carrying(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        carried = Context(get_current().copy())
        if args:
            args = (_Job(carried, args[0]), *args[1:])
        elif "func" in kwargs:
            kwargs["func"] = _Job(carried, kwargs["func"])
        if pool is ThreadPoolExecutor:  # it starts its threads here, and they belong to no one job
            return _run_in(Context(), submit, self, *args, **kwargs)
        return submit(self, *args, **kwargs)

    setattr(pool, method, carrying)


def _carry_into_threads() -> None:
    start = threading.Thread.start

    @functools.wraps(start)
    def carrying(thread: threading.Thread) -> None:
        if carried := get_current():
            run, inherited = thread.run, (_DaemonInherited if thread.daemon else _Inherited)(carried.copy())

            def run_inside() -> None:
                vars(thread).pop("run", None)
                _run_in(inherited, run)

            vars(thread)["run"] = run_inside
        start(thread)

    threading.Thread.start = carrying  # type: ignore[method-assign,assignment]


def _notice_workers() -> None:
    """A job that a thread takes from a queue after its starter has ended is somebody else's."""
    get = queue.Queue.get

    @functools.wraps(get)
    def noticing(jobs: queue.Queue[Any], /, *args: Any, **kwargs: Any) -> Any:
        job = get(jobs, *args, **kwargs)
        inherited = get_current()
        # Libraries keep idle connections on a LifoQueue.
        if isinstance(inherited, _Inherited) and not isinstance(jobs, queue.LifoQueue):
            attach(type(inherited)(_still_running(Context(inherited), time.time_ns())))
        return job

    queue.Queue.get = noticing  # type: ignore[method-assign,assignment]


@functools.cache
def carry_context() -> None:
    """From now on, a thread or a pool's job runs under the span that was current when it was started or submitted."""
    _carry_into_threads()
    _notice_workers()
    for executor in (ThreadPoolExecutor, ProcessPoolExecutor):
        _carry_into_jobs(executor, "submit")
    for method in ("apply_async", "_map_async", "imap", "imap_unordered"):
        _carry_into_jobs(multiprocessing.pool.Pool, method)
