"""Listens to a reply that the program reads by itself, and ends the call's span when the reading stops."""

import os
import sys
from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from functools import cache
from itertools import chain, filterfalse, islice
from types import ModuleType
from typing import Any

from spanlab.sdk.clients.call import ModelCall, failure_of, open_calls
from spanlab.wire import Failure, Heard

_CLOSED = Failure("abandoned", "The stream was closed before it ended.")
_ABANDONED = Failure("abandoned", "The stream was left unread before it ended.")
_UNANSWERED = Failure("cancelled", "The process ended before the reply came.")
_READ_ERRORS = ("TransportError", "APIConnectionError", "KeyboardInterrupt", "CancelledError")
_STRETCH = 255
"""Chunks between one look at the clock and the size limit, and the next."""


class Listener:
    """Holds nothing of the response, so that a stream which the program drops is freed, and ends, at once."""

    __slots__ = ("always_closed", "call", "heard")

    def __init__(self, call: ModelCall, heard: Heard, http: ModuleType) -> None:
        self.call, self.heard = call, heard
        self.always_closed = http.__name__ == "httpx2"
        """httpx2 closes a response however its reading stops. Under httpx each read must be made where it is caught."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if not isinstance(error, GeneratorExit):
            self.end(None if error is None else failure_of(error))
        elif not self.always_closed:
            self.end(_CLOSED)

    def closed(self) -> None:
        """A read that fails closes the response on its way out, so the exception in flight may be the cause."""
        error = sys.exception()
        failed = error is not None and any(kind.__name__ in _READ_ERRORS for kind in type(error).__mro__)
        self.end(failure_of(error) if error and failed else _CLOSED)

    def end(self, stopped_by: Failure | None) -> None:
        # A close, the collector and the exit handler may race, and only one of them wins the pop.
        if _open.pop(self, False):
            # A stream that was dropped ended when it was last heard, however late that is noticed.
            self.call.end(self.heard, stopped_by, self.heard.last_ns if stopped_by is _ABANDONED else None)


_open: dict[Listener, bool] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open.clear)


def listen(call: ModelCall, response: Any, http: ModuleType) -> None:
    listener = Listener(call, Heard(response.headers), http)
    _open[listener] = True
    response.stream = _tap_class(http)(response.stream, listener)


def end_open_streams(trace_ids: Collection[str] | None = None) -> None:
    """Ends, as partial, the spans of streams that are still unread: those of these traces, or all of them."""
    for listener in list(_open):
        if trace_ids is None or listener.call.trace_id in trace_ids:
            listener.end(_ABANDONED)


def end_open_calls() -> None:
    """As the process ends. Streams go first, since they have part of a reply to keep."""
    end_open_streams()
    for call in list(open_calls):
        call.end(None, _UNANSWERED)


@cache
def _tap_class(http: ModuleType) -> Any:
    """httpx and httpx2 each insist on their own base classes."""

    class Tap(http.SyncByteStream, http.AsyncByteStream):  # type: ignore[misc, name-defined]
        def __init__(self, stream: Any, listener: Listener) -> None:
            self._stream, self._listener = stream, listener

        def __getattr__(self, name: str) -> Any:
            return getattr(self._stream, name)

        def __iter__(self) -> Iterator[bytes]:
            # Chunks pass through iterators that are written in C: a generator would double what tracing adds.
            return chain.from_iterable(self._stretches())

        def _stretches(self) -> Iterator[Iterable[bytes]]:
            heard, rest = self._listener.heard, iter(self._stream)
            stretch = _STRETCH if self._listener.always_closed else 0
            with self._listener:
                for chunk in rest:
                    heard.add(chunk)
                    yield (chunk,)
                    yield filterfalse(heard.chunks.append, islice(rest, stretch))

        def close(self) -> None:
            self._listener.closed()
            self._stream.close()

        async def __aiter__(self) -> AsyncIterator[bytes]:
            hear = self._listener.heard.add
            with self._listener:
                async for chunk in self._stream:
                    hear(chunk)
                    yield chunk

        async def aclose(self) -> None:
            self._listener.closed()
            await self._stream.aclose()

        def __del__(self) -> None:
            self._listener.end(_ABANDONED)

    return Tap
