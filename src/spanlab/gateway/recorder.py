"""Reads passages and stores their spans on a thread of its own, so that no call waits for the store."""

import threading
from collections.abc import Callable
from queue import SimpleQueue
from time import time_ns
from types import TracebackType

from spanlab.exporters.problems import describe
from spanlab.gateway.calls import read_call
from spanlab.gateway.passage import Passage
from spanlab.gateway.runs import Runs
from spanlab.model import Batch, RawSpan
from spanlab.store import Store

_PERIOD = 0.1
_RETRY_PERIOD = 2.0
_MOST_WAITING = 256 << 20
"""Bytes of calls that wait for a slow or failing store. Calls past it are served, counted and not recorded."""
_BATCH_BYTES = 8 << 20
"""Storing a batch takes several times its size in memory."""


class Recorder:
    """A context manager. Leaving it ends the open runs and stores everything."""

    def __init__(self, store: Store, say: Callable[[str], None]) -> None:
        self._store, self._say = store, say
        self._queue: SimpleQueue[tuple[Passage, int]] = SimpleQueue()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, name="spanlab-gateway")
        self._runs = Runs()
        self._spans: list[RawSpan] = []
        self._problem: str | None = None
        self._refused = False
        # Each counter is written by one thread only.
        self._bytes_in = self._bytes_read = self._bytes_out = 0
        self._calls_read = self.calls = self.recorded = 0

    def __enter__(self) -> Recorder:
        self._thread.start()
        return self

    def __exit__(self, _kind: object, _error: BaseException | None, _traceback: TracebackType | None) -> None:
        self._stopping.set()
        self._thread.join()

    def record(self, passage: Passage) -> None:
        self.calls += 1
        if self._bytes_in - self._bytes_out <= _MOST_WAITING:
            self._bytes_in += (size := passage.size)
            self._queue.put((passage, size))
        else:
            self._tell("The store is too far behind, so calls are passing through unrecorded.")

    def _work(self) -> None:
        while not self._stopping.wait(_RETRY_PERIOD if self._refused else _PERIOD):
            self._read()
            self._spans += self._runs.expire(time_ns())
            self._write()
        self._read()
        self._spans += self._runs.expire()
        self._write()

    def _read(self) -> None:
        for _ in range(self._queue.qsize()):
            passage, size = self._queue.get()
            self._bytes_read += size
            try:
                self._spans += self._runs.add(read_call(passage))
                self._calls_read += 1
            except Exception as error:
                self._tell(f"A call could not be read, and was not recorded: {type(error).__name__}.")
            if self._bytes_read - self._bytes_out > _BATCH_BYTES and not self._refused:
                self._write()

    def _write(self) -> None:
        """Spans that the store refuses are kept and offered again."""
        if self._spans:
            try:
                self._store.add(Batch(self._spans))
            except Exception as error:
                self._refused = True
                return self._tell(f"Calls are passing through, but are not being stored. {describe(error)}")
            self._spans, self._problem, self._refused = [], None, False
        self._bytes_out, self.recorded = self._bytes_read, self._calls_read
        return None

    def _tell(self, problem: str) -> None:
        if self._problem is None:
            self._problem = problem
            self._say(problem)
