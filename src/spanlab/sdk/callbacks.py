"""Functions that are called when a model call or a tool call starts or ends, whoever records it."""

import functools
import signal
import traceback
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from types import CoroutineType
from typing import TYPE_CHECKING, Any, Literal
from weakref import WeakKeyDictionary, WeakValueDictionary

from opentelemetry.sdk.trace import ReadableSpan

from spanlab.exporters.policy import current_redactor, usable_config
from spanlab.exporters.problems import describe, report
from spanlab.model import Span
from spanlab.model import attributes as names

if TYPE_CHECKING:
    from spanlab.pricing import Prices

type Moment = Literal["start", "end"]


registered: list[tuple[str, Moment, Callable[[Span], object]]] = []

_open: WeakValueDictionary[int, ReadableSpan] = WeakValueDictionary()
_spoken_for: WeakKeyDictionary[ReadableSpan, set[Moment]] = WeakKeyDictionary()
_recent: deque[Span] = deque(maxlen=16)
_tasks: set[object] = set()
_in_callback = ContextVar("spanlab-in-callback", default=False)


def on_llm_start[Callback: Callable[[Span], object]](callback: Callback) -> Callback:
    """Call `callback(span)` as each model call starts."""
    return _register("llm", "start", callback)


def on_llm_end[Callback: Callable[[Span], object]](callback: Callback) -> Callback:
    """Call `callback(span)` as each model call ends, with its reply, tokens and cost."""
    return _register("llm", "end", callback)


def on_tool_start[Callback: Callable[[Span], object]](callback: Callback) -> Callback:
    """Call `callback(span)` as each tool call starts."""
    return _register("tool", "start", callback)


def on_tool_end[Callback: Callable[[Span], object]](callback: Callback) -> Callback:
    """Call `callback(span)` as each tool call ends, with its result or error."""
    return _register("tool", "end", callback)


def remove_callback(callback: Callable[[Span], object]) -> None:
    registered[:] = [entry for entry in registered if entry[2] != callback]


def _register[Callback: Callable[[Span], object]](kind: str, moment: Moment, callback: Callback) -> Callback:
    from spanlab.sdk.provider import ensure_provider

    ensure_provider()
    _prices.cache_clear()
    if (kind, moment, callback) not in registered:
        registered.append((kind, moment, callback))
    return callback


def started(span: ReadableSpan) -> None:
    _open[span.context.span_id] = span
    _tell(span, "start")


def ended(span: ReadableSpan) -> None:
    _tell(span, "end")
    _open.pop(span.context.span_id, None)


def _tell(readable: ReadableSpan, moment: Moment) -> None:
    # A callback's own model and tool calls are traced, but would call it again without end.
    if _in_callback.get() or not any(when == moment and _may_be(readable, kind) for kind, when, _ in registered):
        return
    token = _in_callback.set(True)
    try:
        span = _view(readable)
        callbacks = [callback for kind, when, callback in registered if (kind, when) == (span.kind, moment)]
        if callbacks and not span.from_judge and not _told_already(readable, span, moment):
            for callback in callbacks:
                _call(callback, span)
    except Exception as error:
        report("callbacks", f"a span could not be read for the callbacks. {describe(error)}")
    finally:
        _in_callback.reset(token)


def _may_be(readable: ReadableSpan, kind: str) -> bool:
    """Spares the cost of reading a span that spanlab's own decorators wrote as another kind."""
    return (readable.attributes or {}).get(names.KIND, kind) == kind


@functools.cache
def _prices() -> Prices:
    from spanlab.pricing import Prices

    return Prices(usable_config().prices)


def _view(readable: ReadableSpan) -> Span:
    from spanlab.formats import from_sdk
    from spanlab.store import to_spans

    batch = from_sdk([readable])
    if readable.end_time is None:
        batch = replace(batch, spans=[replace(raw, end_ns=raw.start_ns) for raw in batch.spans])
    return to_spans(current_redactor().batch(batch), _prices())[0]


def _told_already(readable: ReadableSpan, span: Span, moment: Moment) -> bool:
    """A call that two instrumentations record is told of once: its outer span's start and its inner span's end."""
    parent = _open.get(readable.parent.span_id) if readable.parent else None
    if parent is not None and _may_be(parent, span.kind) and _same_call(_view(parent), span):
        marks = _spoken_for.setdefault(parent, set())
        first = moment not in marks
        marks.add(moment)
        if moment == "start":
            return first
    if moment == "start":
        return False
    live = _open.get(readable.context.span_id)
    if live is not None and "end" in _spoken_for.get(live, ()):
        return True
    twin = any(_side_by_side(span, other) for other in list(_recent))
    if span.response_id:
        _recent.append(span)
    return twin


def _same_call(outer: Span, inner: Span) -> bool:
    one_tool = outer.step == inner.step and outer.raw.scope.name != inner.raw.scope.name
    return outer.kind == inner.kind and (inner.kind == "llm" or one_tool)


def _side_by_side(span: Span, other: Span) -> bool:
    overlap = span.raw.start_ns <= other.raw.end_ns
    return overlap and span.response_id == other.response_id and span.raw.scope.name != other.raw.scope.name


def _call(callback: Callable[[Span], object], span: Span) -> None:
    def failed(error: BaseException) -> None:
        if isinstance(error, SystemExit) and _from_signal_handler(error):
            raise error
        name = getattr(callback, "__qualname__", type(callback).__name__)
        report(f"callback {name}", f"the callback {name} raised {describe(error)}")

    async def guarded(pending: Any) -> None:
        try:
            await pending
        except (Exception, SystemExit) as error:
            failed(error)

    try:
        result = callback(span)
    except (Exception, SystemExit) as error:
        return failed(error)
    if isinstance(result, CoroutineType):
        _run_soon(guarded(result))
    return None


def _from_signal_handler(error: SystemExit) -> bool:
    """The program's own handler may run in the middle of a callback, and its exit must go ahead."""
    handlers = {getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()}
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))


def _run_soon(pending: Any) -> None:
    import asyncio

    try:
        task = asyncio.get_running_loop().create_task(pending)
    except RuntimeError:
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            runner.run(pending)
    else:
        _tasks.add(task)
        task.add_done_callback(_tasks.discard)
