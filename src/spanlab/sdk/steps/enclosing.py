"""An `@llm` span that turns out to hold a traced model call is only a step, or the call would count twice.

Counting finds a call that lies directly under another. It cannot see through a step between them, such as a retry
loop, and the two spans need not agree on the prompt or the usage. Only here is it known that one is inside the other.
"""

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import Span

from spanlab.model import attributes as names

_MODEL_CALLS = ("chat", "text_completion", "generate_content")
_OWN_WORK = ("execute_tool", "invoke_agent")
"""A model may have asked for these, so the calls under them are other calls."""


class EnclosingCall:
    __slots__ = ("_between", "_name", "_span", "holds_a_call")

    def __init__(self, span: Span, name: str) -> None:
        self._span, self._name = span, name
        self._between: set[int] = set()
        self.holds_a_call = False

    def notice(self, started: ReadableSpan) -> None:
        parent = started.parent and started.parent.span_id
        indirect = parent in self._between
        if not (indirect or parent == self._span.get_span_context().span_id) or not self._span.is_recording():
            return
        operation = (started.attributes or {}).get(names.OPERATION)
        if operation not in _MODEL_CALLS + _OWN_WORK:
            self._between.add(started.context.span_id)
        elif operation in _MODEL_CALLS:
            self.holds_a_call = True
            if indirect:
                self.make_a_step()

    def make_a_step(self) -> None:
        self._span.update_name(self._name)
        self._span.set_attributes({names.KIND: "operation", names.OPERATION: "invoke_workflow"})
