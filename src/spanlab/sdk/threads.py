"""Carrying the current span into threads, which Python starts with an empty context."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
from typing import Any

from opentelemetry.context import Context, attach, detach, get_current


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
            run = thread.run

            def run_inside() -> None:
                vars(thread).pop("run", None)
                _run_in(carried, run)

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
