"""The tools that a run used, whether they have spans of their own or show only in the model's messages."""

from collections import Counter
from dataclasses import dataclass

from spanlab.model import Json, Span, ToolCall, ToolResult, Trace, attributes

# Frameworks offer these to the model as tools, but no function stands behind them.
_NOT_FUNCTIONS = ("transfer_to_", "final_result")


@dataclass(frozen=True, slots=True)
class ToolUse:
    name: str
    arguments: Json
    result: Json
    error: str | None
    start_ns: int
    span: Span | None = None
    """None when the tool was not traced."""
    answered: bool = True
    """False when a model asked for an untraced tool and the trace does not show whether it ran."""


def tool_uses(trace: Trace) -> list[ToolUse]:
    """In order of starting."""
    uses = [ToolUse(s.step, s.input, s.output, s.error, s.raw.start_ns, s) for s in trace.tool_calls]
    # A framework traces every tool that it runs, so there a request with no span was never carried out.
    if all(attributes.KIND in span.attributes for span in trace.tool_calls):
        uses += _untraced(trace)
    return sorted(uses, key=lambda use: use.start_ns)


def _untraced(trace: Trace) -> list[ToolUse]:
    traced = {span.step for span in trace.tool_calls}
    found: list[ToolUse] = []
    waiting: list[tuple[Span, ToolCall]] = []
    for call in trace.model_calls:
        if waiting:
            results = _latest_results(call)
            still: list[tuple[Span, ToolCall]] = []
            taken: Counter[str | None] = Counter()
            for asker, asked in waiting:
                if taken[asked.id] < len(answers := results.get(asked.id, [])):
                    found.append(ToolUse(asked.name, asked.arguments, answers[taken[asked.id]], None, asker.raw.end_ns))
                    taken[asked.id] += 1
                else:
                    still.append((asker, asked))
            waiting = still
        asks = (ask for ask in call.tool_calls if ask.name not in traced and not ask.name.startswith(_NOT_FUNCTIONS))
        waiting += [(call, ask) for ask in asks]
    return found + [ToolUse(a.name, a.arguments, None, None, asker.raw.end_ns, answered=False) for asker, a in waiting]


def _latest_results(call: Span) -> dict[str | None, list[Json]]:
    """The results that a call sends for the first time, by id. Local servers use the same ids in every turn."""
    results: dict[str | None, list[Json]] = {}
    for message in reversed(call.messages):
        if message.role == "assistant":
            break
        for part in reversed(message.parts):
            if type(part) is ToolResult:
                results.setdefault(part.id, []).insert(0, part.result)
    return results
