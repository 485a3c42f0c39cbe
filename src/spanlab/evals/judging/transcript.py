"""A run's tool results and a call's conversation as text, for a judge and for the person who checks it."""

from collections.abc import Iterable, Iterator

from spanlab.model import Media, Message, Span, ToolCall, ToolResult, Trace, as_text


def tool_results(trace: Trace) -> str | None:
    """What the run's tools and retrievers returned or, if they have no spans, what its last model call was told."""
    lines = [
        f"{step.step}({as_text(step.input)}) "
        + (f"failed: {step.error}" if step.error is not None else f"returned: {as_text(step.output)}")
        for step in trace.steps
        if step.kind in ("tool", "retrieval", "memory") and step is not trace.root
    ]
    if not lines and trace.model_calls:
        lines = list(_lines(filter(_is_tool_use, trace.model_calls[-1].messages)))
    return "\n".join(lines) or None


def reply_text(text: str | None, calls: Iterable[ToolCall]) -> str:
    """A model's turn, whose tool calls are as much its output as its words."""
    return "\n".join(filter(None, [text, *(f"calls {call.name}({as_text(call.arguments)})" for call in calls)]))


def conversation(call: Span, *, tools: bool) -> str | None:
    """The system text and the history, when there is more to them than the input."""
    history = [message for message in call.messages if tools or not _is_tool_use(message)]
    system = [f"system: {call.system}"] if call.system else []
    return "\n".join([*system, *_lines(history if len(history) > 1 else ())]) or None


def _is_tool_use(message: Message) -> bool:
    return any(isinstance(part, ToolCall | ToolResult) for part in message.parts)


def _lines(messages: Iterable[Message]) -> Iterator[str]:
    for message in messages:
        for part in message.parts:
            if isinstance(part, ToolResult):
                yield f"tool returned: {as_text(part.result)}"
            elif isinstance(part, Media):
                yield f"{message.role}: [{part.modality}]"
        if text := reply_text(message.text, message.tool_calls):
            yield f"{message.role}: {text}"
