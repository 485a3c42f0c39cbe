"""Listens to a reply that the program reads by itself, and ends the call's span when the reading stops."""

import os
from collections.abc import AsyncIterator, Collection, Iterator
from functools import cache
from types import ModuleType
from typing import Any

from spanlab.sdk.clients.call import ModelCall, failure_of
from spanlab.wire import Failure, Heard

_CLOSED = Failure("abandoned", "The stream was closed before it ended.")
_ABANDONED = Failure("abandoned", "The stream was left unread before it ended.")
_NOTE_EVERY = 8192
"""Bytes. Reading the clock for every chunk would double what tracing adds to a stream."""


class Listener:
    """Holds nothing of the response, so that a stream which the program drops is freed, and ends, at once."""

    __slots__ = ("call", "heard")

    def __init__(self, call: ModelCall, heard: Heard) -> None:
        self.call, self.heard = call, heard

    def end(self, stopped_by: Failure | None) -> None:
        # A close, the collector and the exit handler may race, and only one of them wins the pop.
        if _open.pop(self, False):
            # A stream that was dropped ended with its last chunks, however late that is noticed.
            self.call.end(self.heard, stopped_by, self.heard.last_ns if stopped_by is _ABANDONED else None)


_open: dict[Listener, bool] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open.clear)


def listen(call: ModelCall, response: Any, http: ModuleType) -> None:
    listener = Listener(call, Heard(response.headers.get("content-encoding")))
    _open[listener] = True
    response.stream = _tap_class(http)(response.stream, listener)


def end_open_streams(trace_ids: Collection[str] | None = None) -> None:
    """Ends, as partial, the spans of streams that are still unread: those of these traces, or all of them."""
    for listener in list(_open):
        if trace_ids is None or listener.call.trace_id in trace_ids:
            listener.end(_ABANDONED)


@cache
def _tap_class(http: ModuleType) -> Any:
    """httpx and httpx2 each insist on their own base classes."""

    class Tap(http.SyncByteStream, http.AsyncByteStream):  # type: ignore[misc, name-defined]
        def __init__(self, stream: Any, listener: Listener) -> None:
            self._stream, self._listener = stream, listener

        def __getattr__(self, name: str) -> Any:
            return getattr(self._stream, name)

        def __iter__(self) -> Iterator[bytes]:
            heard, unnoted = self._listener.heard, _NOTE_EVERY
            keep = heard.chunks.append
            try:
                for chunk in self._stream:
                    keep(chunk)
                    if (unnoted := unnoted + len(chunk)) >= _NOTE_EVERY:
                        heard.take_stock()
                        unnoted = 0
                    yield chunk
            except BaseException as error:
                self._stopped(error)
                raise
            self._listener.end(None)

        async def __aiter__(self) -> AsyncIterator[bytes]:
            heard, unnoted = self._listener.heard, _NOTE_EVERY
            keep = heard.chunks.append
            try:
                async for chunk in self._stream:
                    keep(chunk)
                    if (unnoted := unnoted + len(chunk)) >= _NOTE_EVERY:
                        heard.take_stock()
                        unnoted = 0
                    yield chunk
            except BaseException as error:
                self._stopped(error)
                raise
            self._listener.end(None)

        def close(self) -> None:
            self._listener.end(_CLOSED)
            self._stream.close()

        async def aclose(self) -> None:
            self._listener.end(_CLOSED)
            await self._stream.aclose()

        def __del__(self) -> None:
            self._listener.end(_ABANDONED)

        def _stopped(self, error: BaseException) -> None:
            self._listener.end(_CLOSED if isinstance(error, GeneratorExit) else failure_of(error))

    return Tap
