"""Turns calls into spans. The calls of one tool loop become one trace, under an agent span and beside their tools.

A run ends with a reply that asks for no tool. Its root is written then, so until then its trace is unfinished.
"""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from spanlab.gateway.calls import Call
from spanlab.gateway.threads import Threads, news, results
from spanlab.model import Json, RawSpan, Resource, Scope, ToolCall, ToolResult
from spanlab.model import attributes as names
from spanlab.model.raw import STATUS_ERROR, STATUS_UNSET
from spanlab.wire import Failure, dump_json

IDLE_SECONDS = 600
"""How long a run waits for its tools' results before it is taken to have ended."""
_MOST_OPEN = 10_000
_RESOURCE = Resource({"service.name": "spanlab-gateway"})
_SCOPE = Scope("spanlab.gateway")
_INTERNAL, _CLIENT = 1, 3
_LOCAL_PARENT, _REMOTE_PARENT = 0x101, 0x301  # OTLP's span flags: sampled, and whether the parent is elsewhere
_AGENT = "gateway"


@dataclass(slots=True, eq=False)
class _Run:
    trace_id: str
    parent_id: str | None
    """The parent of its steps: its own root, the caller's span, or nothing for a call that stands alone."""
    remote: bool
    conversation: str
    start_ns: int
    question: str | None
    tags: tuple[str, ...] = ()
    end_ns: int = 0
    answer: str | None = None
    failure: Failure | None = None
    asked: tuple[ToolCall, ...] = ()
    """The last reply's tool calls, whose results have not been seen."""
    asked_ns: int = 0


@dataclass(slots=True, eq=False)
class _Turn:
    """A reply that a later call may continue. `run` is let go when it ends, so that its text is not kept."""

    conversation: str
    run: _Run | None = None


@dataclass(slots=True)
class Runs:
    """Used from one thread."""

    _threads: Threads[_Turn] = field(default_factory=Threads)
    _open: dict[_Run, _Turn] = field(default_factory=dict)
    """In order of their last call, each with its latest turn."""

    def add(self, call: Call) -> Iterator[RawSpan]:
        turns = self._threads.continued_by(call)
        turn = next((t for t in turns if t.run and _expects(t.run, call)), turns[-1] if turns else None)
        run = turn.run if turn else None
        if run is not None and call.caller and f"{call.caller.trace_id:032x}" != run.trace_id:
            yield from self._close(run, call)
            run = None
        if run is None:
            run = _new_run(call, call.conversation or (turn.conversation if turn else secrets.token_hex(8)))
            # The gateway did not see the reply that asked for these tools, but the request shows it.
            if turn is None and results(call) and len(history := call.request.prompt.messages) > len(news(call)):
                run.asked = history[-len(news(call)) - 1].tool_calls
                run.start_ns = run.asked_ns = call.start_ns - len(run.asked)
        reply, failure = call.outcome.reply.message, call.outcome.failure
        wanted = reply.tool_calls if reply and not failure else ()
        if run.parent_id is None and (wanted or run.asked):
            run.parent_id = secrets.token_hex(8)
        run.tags = tuple(dict.fromkeys(run.tags + call.tags))
        yield from _tool_spans(run, call)
        model_span = _span(run, call.name, call.start_ns, call.end_ns, call.attributes, failure)
        if call.caller:
            model_span = replace(model_span, parent_id=f"{call.caller.span_id:016x}", flags=_REMOTE_PARENT)
        yield replace(model_span, kind=_CLIENT)
        run.end_ns, run.failure, run.answer = call.end_ns, failure, reply.text if reply else None
        run.asked, run.asked_ns = wanted, call.end_ns

        last = self._open.pop(run, None)
        if failure and last:
            # The client may send the same request again, so the run waits where it was.
            self._open[run] = last
            return
        if last:
            last.run = None
        self._open[run] = latest = _Turn(run.conversation, run)
        self._threads.remember(call, latest)
        if not wanted:
            yield from self._close(run)

    def expire(self, now_ns: int | None = None) -> Iterator[RawSpan]:
        """Ends the runs that have waited too long or, with no time given, all of them."""
        while run := next(iter(self._open), None):
            waiting = now_ns is not None and now_ns - run.end_ns < IDLE_SECONDS * 10**9
            if waiting and len(self._open) <= _MOST_OPEN:
                return
            yield from self._close(run)

    def _close(self, run: _Run, following: Call | None = None) -> Iterator[RawSpan]:
        self._open.pop(run).run = None
        yield from _tool_spans(run, following)
        if run.parent_id is not None and not run.remote:
            said = {names.INPUT: run.question, names.OUTPUT: run.answer}
            attributes = {names.OPERATION: "invoke_agent", names.KIND: "agent", names.STEP: _AGENT}
            attributes |= {names.AGENT_NAME: _AGENT} | {name: _json(text) for name, text in said.items() if text}
            # It starts first, so that it sorts before its steps.
            root = _span(run, f"invoke_agent {_AGENT}", run.start_ns - 1, run.end_ns, attributes, run.failure)
            yield replace(root, span_id=run.parent_id, parent_id=None)


def _new_run(call: Call, conversation: str) -> _Run:
    asked = (message.text for message in reversed(call.request.prompt.messages) if message.role == "user")
    question = next(filter(None, asked), None)
    if call.caller is None:
        return _Run(secrets.token_hex(16), None, False, conversation, call.start_ns, question)
    trace_id, parent_id = f"{call.caller.trace_id:032x}", f"{call.caller.span_id:016x}"
    return _Run(trace_id, parent_id, True, conversation, call.start_ns, question)


def _expects(run: _Run, call: Call) -> bool:
    return call.caller is None or f"{call.caller.trace_id:032x}" == run.trace_id


def _tool_spans(run: _Run, following: Call | None) -> Iterator[RawSpan]:
    """A tool ran some time between the reply that asked for it and the request that follows.

    One whose result never came is written too, since the program may have run it and then stopped.
    """
    answers: dict[str | None, list[ToolResult]] = {}
    for result in results(following) if following else ():
        answers.setdefault(result.id, []).append(result)
    asked, run.asked = run.asked, ()
    # A nanosecond apart, so that they keep the order in which the model asked for them.
    for start_ns, tool in enumerate(asked, run.asked_ns):
        attributes = {names.OPERATION: "execute_tool", names.KIND: "tool", names.STEP: tool.name}
        attributes |= {names.TOOL_NAME: tool.name, names.TOOL_ARGUMENTS: _json(tool.arguments)}
        if tool.id:
            attributes[names.TOOL_CALL_ID] = tool.id
        if answers.get(tool.id):
            attributes[names.TOOL_RESULT] = _json(answers[tool.id].pop(0).result)
        end_ns = max(following.start_ns if following else 0, start_ns)
        yield _span(run, f"execute_tool {tool.name}", start_ns, end_ns, attributes)


def _span(
    run: _Run, name: str, start_ns: int, end_ns: int, attributes: dict[str, Any], failure: Failure | None = None
) -> RawSpan:
    shared = {names.CONVERSATION: run.conversation} | ({names.TAGS: list(run.tags)} if run.tags else {})
    return RawSpan(
        run.trace_id,
        secrets.token_hex(8),
        run.parent_id,
        name,
        start_ns,
        end_ns,
        attributes | shared,
        _RESOURCE,
        _SCOPE,
        _INTERNAL,
        STATUS_ERROR if failure else STATUS_UNSET,
        failure.message if failure else "",
        flags=_REMOTE_PARENT if run.remote else _LOCAL_PARENT,
    )


def _json(value: Json) -> str:
    return dump_json(value).decode()
