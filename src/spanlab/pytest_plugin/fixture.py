"""The object that the `spanlab_evals` fixture gives to a test."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from spanlab.evals.evaluators.bytecode import dropped_expectation
from spanlab.model import Span, SpanlabError, Trace
from spanlab.sdk import Captured, trace
from spanlab.wire import read_message, read_reply

if TYPE_CHECKING:
    from spanlab.evals.evaluation import Evaluation


class SpanlabEvals:
    def __init__(self, captured: Captured, test: object) -> None:
        self._captured = captured
        self._failures: list[str] = []
        if name := dropped_expectation(test):
            self._failures.append(f"{name}(...) alone on a line checks nothing. Give it to spanlab_evals.expect().")
        self._run_id: str | None = None

    @property
    def traces(self) -> list[Trace]:
        """This test's traces so far, oldest first."""
        return [found for found in self._captured.traces if not found.root.from_judge]

    @property
    def spans(self) -> list[Span]:
        return [span for found in self.traces for span in found.spans]

    @property
    def trace(self) -> Trace:
        """The trace of the latest `run`, or else the test's only trace."""
        traces = self.traces
        if self._run_id is not None:
            traces = [found for found in traces if found.trace_id == self._run_id]
        if not traces:
            raise SpanlabError("This test has made no span yet. Run the agent first, and mark it with @spanlab.agent.")
        if len(traces) > 1:
            raise SpanlabError(
                f"This test made {len(traces)} traces. Pass one of spanlab_evals.traces as the first argument of "
                "expect(), or make them one with spanlab_evals.run(function, ...)."
            )
        return traces[0]

    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls a sync or async function as one trace, whose output is the function's answer. Returns its result."""
        __tracebackhide__ = True
        given = args[0] if len(args) == 1 and not kwargs else [*args, kwargs] if args else kwargs or None
        with trace(getattr(function, "__name__", "run"), "other", input=given) as root:
            self._run_id = f"{root.span.get_span_context().trace_id:032x}"
            started = function(*args, **kwargs)
            result = _finished(started)
            streamed = inspect.isgenerator(started) or inspect.isasyncgen(started)
            is_text = streamed and all(isinstance(piece, str) for piece in result)
            root.set_output("".join(result) if is_text else _answer_in(result))
        return result

    def expect(self, *expectations: Any) -> Evaluation:
        """Checks the test's trace, or the one that is given first. A failure is kept until the test ends."""
        __tracebackhide__ = True
        from spanlab.evals.evaluation import evaluate

        if expectations and isinstance(expectations[0], (Trace, Span)):
            report = evaluate(*expectations)
        else:
            report = evaluate(self.trace, *expectations)
        if not report.passed:
            self._failures.append(str(report))
        return report

    def take_failures(self) -> str | None:
        failures, self._failures = self._failures, []
        return "\n".join(failures) or None


def _finished(result: Any) -> Any:
    """The value of a coroutine, and the items of a generator."""
    __tracebackhide__ = True
    if inspect.isgenerator(result):
        return list(result)
    if not (inspect.isawaitable(result) or inspect.isasyncgen(result)):
        return result
    from spanlab.evals.evaluators.loop import in_background

    async def value() -> Any:
        return [item async for item in result] if inspect.isasyncgen(result) else await result

    return in_background(value()).result()


def _answer_in(result: Any) -> Any:
    """Frameworks and clients return an object that holds the whole run, with the answer somewhere in it."""
    if isinstance(result, dict) and isinstance(messages := result.get("messages"), list) and messages:
        result = messages[-1] if type(messages[-1]).__module__.startswith("langchain") else result
    match type(result).__module__.partition(".")[0]:
        case "pydantic_ai":
            return getattr(result, "output", result)
        case "agents":
            return getattr(result, "final_output", result)
        case "langchain_core":
            return str(getattr(result, "text", result))
        case "openai" | "anthropic" if hasattr(result, "model_dump"):
            body = result.model_dump(mode="json", warnings=False)
            return (read_reply(body).message or read_message(body, "assistant")).text
    return result
