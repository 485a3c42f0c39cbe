"""Which model calls and agent runs can be replayed, and the dataset case that each one makes."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from spanlab.model import Json, Message, Span, Text, Trace, UsageError, as_text, attributes
from spanlab.wire import genai_messages, genai_part, genai_tools
from spanlab.wire.shapes import present

type Level = Literal["call", "run"]

EXPERIMENT = "spanlab-experiment"
"""The tag on every span of a task's, a variant's or a candidate's run, whose answers nobody has accepted."""
ABOUT_THE_RECORDING = frozenset(
    {"model", "response_model", "provider", "finish_reason", "response_id", "tool_calls", "model_calls", "span_id"}
    | {"input_tokens", "output_tokens", "cost_usd", "start", "duration_ms", "tags", "conversation", "trace_id"}
)
"""The metadata that says how a case was answered, and not what was asked."""


@dataclass(frozen=True, slots=True)
class DatasetRow:
    """One case, before pydantic-evals is involved."""

    name: str
    inputs: Json
    expected_output: Json
    source: Span | Trace = field(repr=False)

    @property
    def metadata(self) -> dict[str, Json]:
        return _call_metadata(self.source) if isinstance(self.source, Span) else _run_metadata(self.source)

    @property
    def evaluators(self) -> list[Json]:
        """As a dataset file spells them. Only pydantic-evals' own, so that the file needs nothing of ours."""
        return [] if isinstance(self.source, Span) else _trajectory_check(self.source)

    def as_case(self) -> dict[str, Json]:
        """The row as an entry of a dataset file's `cases`."""
        case = {"name": self.name, "inputs": self.inputs, "expected_output": self.expected_output}
        return case | present(evaluators=self.evaluators or None, metadata=self.metadata)


@dataclass(frozen=True, slots=True)
class DatasetStats:
    spans_seen: int = 0
    rows_captured: int = 0
    non_model_spans: int = 0
    tool_call_turns: int = 0
    """Replies that ask for tools. With `tool_calls=True` they are among `rows_captured` too."""
    unreplayable_model_spans: int = 0
    """Calls that failed or were cut, embeddings, and calls whose text is absent, hidden or unreadable."""
    duplicate_spans: int = 0
    """Further records of a call that is already counted."""
    unreplayable_runs: int = 0
    """At the `run` level: runs that did not complete, have gaps, or recorded no input or output."""


class RowMaker:
    """Turns spans or traces into rows as they stream past, and counts what it leaves out."""

    def __init__(self, level: Level = "call", tool_calls: bool = False) -> None:
        if level not in ("call", "run"):
            raise UsageError(f"Unknown level {level!r}. Give 'call' or 'run'.")
        self.level, self.tool_calls = level, tool_calls
        self._counts: Counter[str] = Counter()
        self._names: set[str] = set()

    @property
    def stats(self) -> DatasetStats:
        return DatasetStats(**self._counts)

    def rows(self, sources: Iterable[Span | Trace]) -> Iterator[DatasetRow]:
        """At the `run` level, spans are gathered into traces first."""
        loose: list[Span] = []
        for source in sources:
            if self.level == "call":
                spans = source.spans if isinstance(source, Trace) else (source,)
                yield from filter(None, map(self._call_row, spans))
            elif isinstance(source, Trace):
                yield from self._run_rows(source)
            else:
                loose.append(source)
        for trace in Trace.group(loose):
            yield from self._run_rows(trace)

    def _classify(self, span: Span) -> str | None:
        """Counts the span. Returns why it is not a model's text answer, or None when it is one."""
        reason: str | None = None
        if span.duplicate_of is not None:
            reason = "duplicate_spans"
        elif not span.is_model_call or span.from_judge:
            reason = "non_model_spans"
        elif span.kind != "llm" or span.error is not None or span.partial or not _is_readable(span):
            reason = "unreplayable_model_spans"
        elif span.tool_calls:
            reason = "tool_call_turns"
        elif not _has_content(span.output):
            reason = "unreplayable_model_spans"
        self._counts["spans_seen"] += 1
        if reason:
            self._counts[reason] += 1
        return reason

    def _call_row(self, span: Span) -> DatasetRow | None:
        reason = self._classify(span)
        if reason is None:
            return self._row(span, span.input, span.output, span)
        if reason == "tool_call_turns" and self.tool_calls:
            calls = [{"name": call.name, "arguments": call.arguments} for call in span.tool_calls]
            return self._row(span, span.input, calls, span)
        return None

    def _run_rows(self, trace: Trace) -> Iterator[DatasetRow]:
        for span in trace.spans:
            self._classify(span)
        for run in agent_runs(trace):
            whole = run.status == "ok" and set(run.gaps) <= {"unknown usage"}
            if not (whole and _has_content(run.input) and _has_content(run.output)):
                self._counts["unreplayable_runs"] += 1
            elif row := self._row(run.root, _task_input(run), run.output, run):
                yield row

    def _row(self, span: Span, inputs: Json, expected: Json, source: Span | Trace) -> DatasetRow | None:
        """A name depends on its span alone, so it survives new spans and other selections."""
        words = "-".join(re.findall(r"[^\W_]+", as_text(inputs)[:200].casefold())[:5])[:40].rstrip("-")
        short = f"{words or 'case'}-{span.span_id}"
        name = f"{short}-{span.trace_id}" if short in self._names else short
        if f"{short}-{span.trace_id}" in self._names:
            return None
        self._names.update((short, f"{short}-{span.trace_id}"))
        self._counts["rows_captured"] += 1
        return DatasetRow(name, inputs, expected, source)


def agent_runs(trace: Trace) -> list[Trace]:
    """Each outermost agent with all beneath it or, when there is none, the trace if it called a model or a tool."""
    if trace.root.from_judge:
        return []
    agents: list[Span] = []
    inside: int | None = None
    for depth, span in trace.walk():
        if inside is None or depth <= inside:
            inside = depth if span.kind == "agent" else None
            agents += [span] if span.kind == "agent" else []
    # One agent under a wrapper, such as a graph's node or a workflow's member, is a step of that wrapper's run.
    if agents and trace.root.kind == "other":
        return [trace.subtree(agent) for agent in agents]
    return [trace] if agents or trace.model_calls or trace.tool_calls else []


def _has_content(value: Json) -> bool:
    return bool(value.strip()) if isinstance(value, str) else value is not None


def _is_readable(span: Span) -> bool:
    """A list of messages that a length limit cut short cannot be parsed, and then reads as one long text."""
    sides = (span.input, attributes.INPUT_MESSAGES), (span.output, attributes.OUTPUT_MESSAGES)
    cut = any(isinstance(text, str) and text[:1] == "[" and text == span.attributes.get(name) for text, name in sides)
    return _has_content(span.input) and not cut


def _task_input(run: Trace) -> Json:
    """A task takes the inputs as its one argument, so a decorated function's only argument stands for itself."""
    given = run.input
    if attributes.INPUT in run.root.attributes and isinstance(given, dict) and len(given) == 1:
        return next(iter(given.values()))
    return given


def ran_in_parallel(spans: Sequence[Span]) -> bool:
    """Whether any two of these spans, given in order of starting, overlap in time."""
    return any(later.raw.start_ns < earlier.raw.end_ns for earlier, later in itertools.pairwise(spans))


def tool_order_varies(run: Trace) -> bool:
    """Tools that ran side by side, or that one reply asked for together, may start in another order next time."""
    return ran_in_parallel(run.tool_calls) or any(len(call.tool_calls) > 1 for call in run.model_calls)


def _trajectory_check(run: Trace) -> list[Json]:
    if not run.tool_calls and any(call.tool_calls for call in run.model_calls):
        return []  # The tools are not traced, so a rerun has no trajectory to check.
    names = [tool.step for tool in run.tool_calls if tool.error is None]
    if len(set(names)) > 1 and tool_order_varies(run):
        return [{"ToolCorrectness": {"expected_tools": names}}]
    return [{"TrajectoryMatch": {"expected_trajectory": names, "order": "exact"}}]


def _call_metadata(span: Span) -> dict[str, Json]:
    prompt = span.prompt
    turns = [i for i, message in enumerate(prompt.messages) if message.role == "user" and message.text is not None]
    last = turns[-1] if turns else len(prompt.messages)
    question = prompt.messages[last] if turns else Message("user")
    return present(
        system=prompt.system,
        history=genai_messages(prompt.messages[:last]) or None,
        attachments=[genai_part(part) for part in question.parts if type(part) is not Text] or None,
        tool_turns=genai_messages(prompt.messages[last + 1 :]) or None,
        tools=genai_tools(prompt.tools) or None,
        parameters=dict(prompt.parameters) or None,
        model=span.model,
        response_model=span.response_model,
        provider=span.provider,
        finish_reason=span.finish_reason,
        **_measures(span),
        span_id=span.span_id,
        response_id=span.response_id,
    )


def _run_metadata(run: Trace) -> dict[str, Json]:
    first = next((call for call in run.model_calls if call.kind == "llm"), None)
    opening = _call_metadata(first) if first else {}
    calls = [present(name=t.step, arguments=t.input, result=t.output, error=t.error) for t in run.tool_calls]
    return present(
        agent=run.root.step,
        **{name: opening.get(name) for name in ("system", "history", "attachments", "tools", "parameters", "model")},
        tool_calls=calls or None,
        model_calls=len(run.model_calls),
        **_measures(run),
        span_id=run.root.span_id,
    )


def _measures(source: Span | Trace) -> dict[str, Json]:
    return {
        "input_tokens": source.input_tokens,
        "output_tokens": source.output_tokens,
        "cost_usd": source.cost_usd,
        "start": source.start,
        "duration_ms": source.duration_ms,
        "tags": list(source.tags) or None,
        "conversation": source.conversation,
        "trace_id": source.trace_id,
    }
