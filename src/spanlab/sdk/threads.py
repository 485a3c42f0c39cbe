"""Carrying the current span into threads, processes and pools, which Python starts with an empty context."""

import contextvars
import functools
import multiprocessing
import queue
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from multiprocessing.process import BaseProcess
from types import ModuleType
from typing import Any

from opentelemetry.context import Context, attach, detach, get_current
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import INVALID_SPAN, get_current_span, set_span_in_context

from spanlab.sdk.observer import OBSERVER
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


def _note_work[Work](work: Work, is_going: Callable[[Work], bool]) -> None:
    """A capture that is read before this work is over may lack its spans."""
    parent = get_current_span().get_span_context()
    for sink in OBSERVER.sinks_for(current_scope(), parent):
        sink.work[work] = parent.trace_id, is_going


def _job(function: Callable[..., Any]) -> _Job:
    """An empty context is carried too: a pool's worker may have been started inside some earlier span."""
    return _Job(Context(get_current().copy()), function)


def _carry_into_executor(executor: Any) -> None:
    submit = executor.submit

    @functools.wraps(submit)
    def carrying(self: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        interpreters = getattr(sys.modules.get("concurrent.futures.interpreter"), "InterpreterPoolExecutor", ())
        job = function if isinstance(self, interpreters) else _job(function)  # a subinterpreter cannot load orjson
        # It starts its workers here, and they belong to no one job.
        future = _run_in(Context(), submit, self, job, *args, **kwargs)
        _note_work(future, lambda job: not job.done())
        return future

    executor.submit = carrying


def _carry_into_callbacks(futures: ModuleType) -> None:
    add = futures.Future.add_done_callback
    futures.Future.add_done_callback = functools.wraps(add)(lambda self, fn: add(self, _job(fn)))


def _carry_into_pools(pools: ModuleType) -> None:
    def around(submit: Callable[..., Any]) -> Callable[..., Any]:
        return functools.wraps(submit)(lambda self, func, *args, **kwargs: submit(self, _job(func), *args, **kwargs))

    for method in ("apply_async", "_map_async", "imap", "imap_unordered"):
        setattr(pools.Pool, method, around(getattr(pools.Pool, method)))
    make = pools.ApplyResult.__init__

    @functools.wraps(make)
    def carrying(result: Any, pool: Any, callback: Any, error_callback: Any) -> None:
        make(result, pool, callback and _job(callback), error_callback and _job(error_callback))
        _note_work(result, lambda job: not job.ready())

    pools.ApplyResult.__init__ = carrying


def _carry_into_threads() -> None:
    start = threading.Thread.start

    @functools.wraps(start)
    def carrying(thread: threading.Thread) -> None:
        # A thread that was given `context=` runs in that.
        if get_current() and vars(thread).get("_context") is None:
            own = contextvars.copy_context() if sys.flags.thread_inherit_context else contextvars.Context()
            own.run(attach, (_DaemonInherited if thread.daemon else _Inherited)(get_current().copy()))
            vars(thread)["_context"] = own
        start(thread)
        if not thread.daemon:
            _note_work(thread, threading.Thread.is_alive)

    threading.Thread.start = carrying  # type: ignore[method-assign,assignment]


def _carry_into_processes() -> None:
    start = BaseProcess.start

    @functools.wraps(start)
    def carrying(process: BaseProcess) -> None:
        if (origin := Origin.of(get_current())) != Origin({}):
            vars(process)["run"] = functools.partial(_run_from, origin, process.run)
        start(process)
        vars(process).pop("run", None)
        if not process.daemon:
            _note_work(process, lambda child: child in multiprocessing.active_children())

    BaseProcess.start = carrying  # type: ignore[method-assign,assignment]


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
    from wrapt import register_post_import_hook as on_import

    _carry_into_threads()
    _carry_into_processes()
    _notice_workers()
    # The executors cannot be imported once the main thread has ended, and another may begin tracing after that.
    on_import(lambda module: _carry_into_executor(module.ThreadPoolExecutor), "concurrent.futures.thread")
    on_import(lambda module: _carry_into_executor(module.ProcessPoolExecutor), "concurrent.futures.process")
    on_import(_carry_into_callbacks, "concurrent.futures")
    on_import(_carry_into_pools, "multiprocessing.pool")
