"""Where a capture's spans gather: in memory from its own process, and through a file from worker processes."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, override
from weakref import WeakKeyDictionary

from opentelemetry.sdk.trace import ReadableSpan

from spanlab.model import RawSpan


@dataclass(slots=True, eq=False)
class Sink:
    ended: list[ReadableSpan] = field(default_factory=list)
    trace_ids: set[int] = field(default_factory=set)
    running: dict[int, int] = field(default_factory=dict)
    """The trace of each span that has started and not ended."""
    work: WeakKeyDictionary[Any, tuple[int, Callable[[Any], bool]]] = field(default_factory=WeakKeyDictionary)
    """Threads, processes and jobs: the trace that started each, and how to ask whether it is still going."""
    is_open: bool = True
    """A thread that was started inside a capture may run on long after it."""
    reaches_workers: bool = True
    inboxes: list[Path] = field(default_factory=list)
    """Only the first is used. Threads that race may each make one."""

    def start(self, span: ReadableSpan) -> None:
        self.trace_ids.add(span.context.trace_id)
        self.running[span.context.span_id] = span.context.trace_id

    def end(self, span: ReadableSpan) -> None:
        self.ended.append(span)
        self.running.pop(span.context.span_id, None)

    def unfinished(self) -> set[int]:
        """The traces that may still get spans."""
        going = {trace_id for work, (trace_id, is_going) in self.work.items() if is_going(work)}
        return going | set(self.running.copy().values())

    def inbox(self) -> Path:
        """A private file, to which workers append their spans."""
        if not self.inboxes:
            import tempfile

            handle, name = tempfile.mkstemp(".jsonl", "spanlab-")
            os.close(handle)
            self.inboxes.append(Path(name))
        return self.inboxes[0]

    def from_workers(self) -> list[RawSpan]:
        if not self.inboxes:
            return []
        from spanlab.formats import read_batches

        # A worker that is still running may be in the middle of a line.
        return [span for batch in read_batches(self.inboxes[0], lambda _: None) for span in batch.spans]

    def close(self) -> None:
        self.is_open = False
        while self.inboxes:
            self.inboxes.pop().unlink(missing_ok=True)


class WorkerSink(Sink):
    """Stands in a worker process for a capture in its parent."""

    __slots__ = ()

    @override
    def end(self, span: ReadableSpan) -> None:
        from spanlab.exporters.jsonl import JSONLExporter

        self.running.pop(span.context.span_id, None)
        if self.inbox().exists():  # or the capture has ended
            JSONLExporter(self.inbox()).export([span])
