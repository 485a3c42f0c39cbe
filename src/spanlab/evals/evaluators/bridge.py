"""Between our spans and pydantic-evals' EvaluatorContext, in both directions."""

import json
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, cast

from pydantic_evals import Case
from pydantic_evals.evaluators import EvaluatorContext
from pydantic_evals.otel.span_tree import SpanNode, SpanTree

from spanlab.evals.evaluators.evaluator import NOT_CAPTURED, Skip
from spanlab.model import Batch, RawSpan, Span, Trace, attributes
from spanlab.model.raw import STATUS_ERROR, STATUS_OK, STATUS_UNSET

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_OPERATIONS = {"agent": "invoke_agent", "tool": "execute_tool", "llm": "chat", "embedding": "embeddings"}


class SpanContext(EvaluatorContext[Any, Any, Any]):
    """The context of a stored span or trace, or of one run of a task. Costly parts are built when they are read.

    `span` is the span that is scored, or the trace's root. `trace` is that span and everything under it.
    """

    read_trace: bool
    """Whether an evaluator looked beyond the span, so that its score also depends on the rest of the trace."""

    def __init__(self, span: Span, load: Callable[[], Trace], *, whole: bool) -> None:
        self._span, self._load, self._whole = span, load, whole
        self.name, self.metadata, self.expected_output = span.step, None, None
        self.read_trace = False

    @property
    def span(self) -> Span:
        self.read_trace |= self._whole
        return self._span

    @cached_property
    def trace(self) -> Trace:
        self.read_trace = True
        return self._load()

    @property
    def _subject(self) -> Span | Trace:
        return self.trace if self._whole else self._span

    @cached_property
    def inputs(self) -> Any:
        return self._recorded(self._subject.input)

    @cached_property
    def output(self) -> Any:
        """An answer that is missing must not pass a check such as `"secret" not in ctx.output`."""
        output = self._subject.output
        if output is None and self._span.error is not None:
            raise AssertionError(f"There is no output, because {self._span.step} failed: {self._span.error}")
        if output is None and self._span.kind == "agent" and not self._whole:
            output = self.trace.output
        output = self._recorded(output)
        return "" if output is None and self._span.kind == "llm" else output

    def _recorded(self, value: Any) -> Any:
        if value is None and not any(s.content_captured for s in (self.trace.spans if self._whole else [self._span])):
            raise Skip(NOT_CAPTURED)
        return value

    @cached_property
    def duration(self) -> float:  # type: ignore[override]
        return self._subject.duration_ms / 1000

    @cached_property
    def attributes(self) -> dict[str, Any]:  # type: ignore[override]
        return dict(self.span.attributes)

    @cached_property
    def metrics(self) -> dict[str, int | float]:  # type: ignore[override]
        trace = self.trace
        totals = {
            "requests": sum(call.kind == "llm" for call in trace.model_calls),
            "input_tokens": trace.input_tokens,
            "output_tokens": trace.output_tokens,
            "cost": None if trace.unpriced_calls else trace.cost_usd,
        }
        return {name: total for name, total in totals.items() if total is not None}

    @cached_property
    def _span_tree(self) -> SpanTree:  # type: ignore[override]
        return span_tree(self.trace)

    def __repr__(self) -> str:
        return f"SpanContext({self.name!r}, span_id={self._span.span_id!r})"


def context_of(subject: Span | Trace, trace_by_id: Callable[[str], Trace | None] | None = None) -> SpanContext:
    """`trace_by_id` finds the rest of a span's trace, and is called only if an evaluator looks there."""
    if isinstance(subject, Trace):
        return SpanContext(subject.root, lambda: subject, whole=True)

    def subtree() -> Trace:
        whole = trace_by_id(subject.trace_id) if trace_by_id else None
        if whole is not None and subject.span_id in whole.by_id:
            return _part(whole, subject)
        if subject.kind in ("agent", "operation"):
            raise LookupError(f"The steps under {subject.step} are unknown. Score its trace, or give `store=`.")
        return Trace(subject.trace_id, (subject,)).subtree(subject)

    return SpanContext(subject, subtree, whole=False)


def _part(whole: Trace, top: Span) -> Trace:
    """A span that lost its parent may belong under `top`, if it began while `top` ran."""
    part = whole.subtree(top)
    strays = once_for(whole, _stray_starts)
    if top.kind != "llm" and bisect_right(strays, top.raw.start_ns) < bisect_right(strays, top.raw.end_ns):
        vars(part)["gaps"] = ("lost parent", *part.gaps)
    return part


def _stray_starts(trace: Trace) -> list[int]:
    return sorted(span.raw.start_ns for span in trace.spans if span.parent_id and span.parent_id not in trace.by_id)


def once_for[T](trace: Trace, compute: Callable[[Trace], T]) -> T:
    """Kept on the trace, as its own cached properties are, since each of its thousands of spans may ask."""
    if (known := vars(trace).get(compute.__name__)) is None:
        known = vars(trace)[compute.__name__] = compute(trace)
    return cast(T, known)


def with_case(ctx: SpanContext, case: Case[Any, Any, Any], name: str, output: Any) -> SpanContext:
    """The context of a task's run shows the case's and the task's own objects, not their recorded form."""
    vars(ctx).update(name=name, inputs=case.inputs, metadata=case.metadata, expected_output=case.expected_output)
    if output is not None or ctx._span.error is None:
        vars(ctx).update(output=output)
    return ctx


def trace_of(ctx: EvaluatorContext) -> Trace:
    """The run behind any context: one of ours, or one that `Dataset.evaluate` made."""
    if isinstance(ctx, SpanContext):
        return ctx.trace
    from spanlab.redaction import Redactor
    from spanlab.store import to_spans

    spans = to_spans(Redactor().batch(Batch(_raw_spans(ctx.span_tree))))
    root = next(span for span in spans if span.parent_id is None)
    (trace,) = Trace.group(replace(s, input=ctx.inputs, output=ctx.output) if s is root else s for s in spans)
    return trace


def span_tree(trace: Trace) -> SpanTree:
    """The trace as upstream's evaluators expect one: GenAI names, each call once, and an agent at the top."""
    nodes = []
    shown_as: dict[str | None, int | None] = {}
    for _, span in trace.walk():
        parent = shown_as.get(span.parent_id)
        if span.duplicate_of is None:
            nodes.append(_node(span, parent))
        shown_as[span.span_id] = int(span.span_id, 16) if span.duplicate_of is None else parent
    if not any(node.attributes.get(attributes.OPERATION) == "invoke_agent" for node in nodes):
        # Zero is no span's id. Upstream's tool evaluators refuse a run in which no span is an agent.
        for node in nodes:
            node.parent_span_id = node.parent_span_id or 0
        top = replace(_node(trace.root, None), name=f"invoke_agent {trace.root.step}", span_id=0)
        top.attributes = {attributes.OPERATION: "invoke_agent"}
        nodes.insert(0, top)
    return SpanTree(nodes_by_id={node.node_key: node for node in nodes})


def _node(span: Span, parent: int | None) -> SpanNode:
    raw = span.raw
    known = dict(raw.attributes)
    # What the canonical view does not call a tool or a model call must not look like one.
    known.pop(attributes.TOOL_NAME, None)
    if known.get(attributes.OPERATION) == "chat":
        del known[attributes.OPERATION]
    name = span.name
    if operation := _OPERATIONS.get(span.kind):
        known[attributes.OPERATION] = operation
        if span.is_model_call:
            known[attributes.REQUEST_MODEL] = span.model or span.response_model or ""
        name = f"{operation} {known[attributes.REQUEST_MODEL] if span.is_model_call else span.step}".rstrip()
    if span.kind == "tool":
        known[attributes.TOOL_NAME] = span.step
        if span.input is not None:
            known[attributes.TOOL_ARGUMENTS] = json.dumps(span.input, default=str)
    return SpanNode(
        name=name,
        trace_id=int(raw.trace_id, 16),
        span_id=int(raw.span_id, 16),
        parent_span_id=parent,
        start_timestamp=_EPOCH + timedelta(microseconds=raw.start_ns // 1000),
        end_timestamp=_EPOCH + timedelta(microseconds=raw.end_ns // 1000),
        attributes=known,
        status="error" if span.error is not None else "ok" if raw.status == STATUS_OK else "unset",
    )


def _raw_spans(tree: SpanTree) -> list[RawSpan]:
    """The tree's spans under a root that stands for the task, whose own span upstream leaves out."""
    trace_id, root_id = f"{next((node.trace_id for node in tree), 1):032x}", "f" * 16
    spans = [
        RawSpan(
            trace_id=trace_id,
            span_id=f"{node.span_id:016x}",
            parent_id=f"{node.parent.span_id:016x}" if node.parent else root_id,
            name=node.name,
            start_ns=(node.start_timestamp - _EPOCH) // timedelta(microseconds=1) * 1000,
            end_ns=(node.end_timestamp - _EPOCH) // timedelta(microseconds=1) * 1000,
            attributes={key: list(v) if isinstance(v, tuple) else v for key, v in node.attributes.items()},
            status={"error": STATUS_ERROR, "ok": STATUS_OK}.get(node.status, STATUS_UNSET),
        )
        for node in tree
    ]
    start, end = min((s.start_ns for s in spans), default=0), max((s.end_ns for s in spans), default=0)
    return [RawSpan(trace_id, root_id, None, "task", start, end), *spans]
