"""Collecting spans in memory, with no store."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN, Link, get_current_span, set_span_in_context
from opentelemetry.trace import Span as LiveSpan

from spanlab.exporters.policy import current_redactor
from spanlab.formats import from_sdk
from spanlab.model import Batch, Kind, RawSpan, Span, SpanlabError, Trace
from spanlab.model.attributes import UNFINISHED_WORK
from spanlab.model.raw import REMOTE_PARENT
from spanlab.sdk.clients import end_open_streams
from spanlab.sdk.observer import OBSERVER
from spanlab.sdk.scope import Scope, Tags, as_tags, current_scope, inside, with_scope
from spanlab.sdk.setup import trace_clients
from spanlab.sdk.sinks import Sink
from spanlab.sdk.spans import end_span, record_error, start_span
from spanlab.sdk.steps.step import Step


class Captured:
    """The spans that have ended so far, redacted and read as a store would read them."""

    def __init__(self, outer_id: int = 0) -> None:
        self._outer_id = f"{outer_id:016x}"
        self._sink = Sink()
        self._own: list[RawSpan] = []
        self._from_workers: list[RawSpan] = []
        self._unfinished: set[str] = set()
        self._batch = Batch()
        self._traces: list[Trace] | None = []

    def _close(self, outer_trace_id: int = 0) -> None:
        """A stream that was left unread is part of the run too. Streams in a trace around it may be other tasks'."""
        end_open_streams({f"{trace_id:032x}" for trace_id in self._sink.trace_ids - {outer_trace_id}})
        self._look_around()
        self._sink.close()

    def _look_around(self) -> None:
        """In this order, so that work which ends meanwhile is either read or known to be missing."""
        self._unfinished = {f"{trace_id:032x}" for trace_id in self._sink.unfinished()}
        if arrived := self._sink.from_workers()[len(self._from_workers) :]:
            self._from_workers += current_redactor().batch(Batch(arrived)).spans

    def _marked(self, raw: RawSpan) -> RawSpan:
        if raw.parent_id == self._outer_id:
            # The span around the capture is not in it, and must not be taken for a lost parent.
            raw = replace(raw, flags=raw.flags | REMOTE_PARENT)
        if raw.trace_id in self._unfinished and raw.parent_id in (None, self._outer_id):
            raw = replace(raw, attributes={**raw.attributes, UNFINISHED_WORK: True})
        return raw

    @property
    def batch(self) -> Batch:
        if self._sink.is_open:
            self._look_around()
        if ended := self._sink.ended[len(self._own) :]:
            self._own += current_redactor().batch(from_sdk(ended)).spans
        spans = [self._marked(raw) for raw in self._own + self._from_workers]
        if spans != list(self._batch.spans):
            self._batch, self._traces = Batch(spans), None
        return self._batch

    @property
    def traces(self) -> list[Trace]:
        """Oldest first."""
        from spanlab.store import to_traces

        batch = self.batch
        if self._traces is None:
            self._traces = to_traces(batch)
        return list(self._traces)

    @property
    def trace(self) -> Trace:
        """The one trace. Raises SpanlabError when there is none, or more than one."""
        traces = self.traces
        if not traces:
            raise SpanlabError(
                "No span was captured. Mark the code with @spanlab.agent or @spanlab.tool, or call a model client."
            )
        if len(traces) > 1:
            raise SpanlabError(
                f"{len(traces)} traces were captured. Pick one of .traces, or make them one run with "
                "@spanlab.agent or `with spanlab.trace(name)`."
            )
        return traces[0]

    @property
    def spans(self) -> list[Span]:
        return [span for trace in self.traces for span in trace.spans]


@contextmanager
def capture(*, everywhere: bool = False) -> Iterator[Captured]:
    """Collect the spans of the block, and of the tasks, threads and multiprocessing workers that it starts.

    With `everywhere`, also collect those of threads and tasks that were already running.
    """
    trace_clients()
    outer = get_current_span().get_span_context()
    captured = Captured(outer.span_id)
    scope, sink = current_scope(), captured._sink
    if everywhere:
        OBSERVER.catch_all += (sink,)
    try:
        with inside(with_scope(replace(scope, sinks=(*scope.sinks, sink)))):
            yield captured
    finally:
        OBSERVER.catch_all = tuple(other for other in OBSERVER.catch_all if other is not sink)
        captured._close(outer.trace_id)


class OwnTrace(Captured):
    span: LiveSpan = INVALID_SPAN
    """The root."""

    def __init__(self, step: Step) -> None:
        super().__init__()
        self._step = step

    @property
    def trace_id(self) -> str:
        return f"{self.span.get_span_context().trace_id:032x}"

    @property
    def trace(self) -> Trace:
        """The root's trace. Some instrumentations start further ones, which are in `traces`."""
        return next((trace for trace in self.traces if trace.trace_id == self.trace_id), None) or super().trace

    def set_output(self, value: object) -> None:
        self.span.set_attributes(self._step.output(value))

    def set_error(self, error: BaseException) -> None:
        """For a failure that is caught inside the block. One that leaves the block is recorded anyway."""
        record_error(self.span, error)


@contextmanager
def own_trace(
    name: str,
    *,
    kind: Kind = "other",
    input: object = None,
    tags: Tags = (),
    judge: bool = False,
    links: Sequence[Link] = (),
    attributes: Mapping[str, Any] | None = None,
) -> Iterator[OwnTrace]:
    """Run a block as a new trace, apart from any span, context or capture around it. Many may run at once."""
    trace_clients()
    step = Step(kind, name)
    run = OwnTrace(step)
    scope = Scope(as_tags(tags), judge=judge, sinks=(run._sink,), apart=True)
    # A judge's calls are always live, so it leaves behind whatever else the context holds, such as a recording.
    outside = with_scope(scope, Context() if judge else set_span_in_context(INVALID_SPAN))
    run.span = start_span(
        step.span_name, {**step.attributes, **step.input(input), **(attributes or {})}, parent=outside, links=links
    )
    try:
        with inside(set_span_in_context(run.span, outside)):
            yield run
    except BaseException as error:
        run.set_error(error)
        raise
    finally:
        end_span(run.span)
        run._close()
