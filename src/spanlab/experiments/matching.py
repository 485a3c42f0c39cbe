"""The ways to tell whether a new output is the same as the recorded one."""

from collections import Counter
from collections.abc import Callable

from pydantic_core import to_jsonable_python
from pydantic_evals.evaluators import EvaluationReason, EvaluatorContext

from spanlab.evals.evaluators.bridge import trace_of
from spanlab.evals.evaluators.evaluator import AnyEvaluator, metric
from spanlab.evals.expectations.tool_calls import expect_tool_calls
from spanlab.evals.judging.evidence import shown
from spanlab.evals.judging.judge import Judge
from spanlab.evals.judging.prompts import SAME_MEANING
from spanlab.model import Json, SpanlabError, UsageError
from spanlab.recordings.comparable import canonical, unwrapped
from spanlab.recordings.differences import diff_lines
from spanlab.wire import read_tool_call


def scorer_named(name: str, criterion: str | None = None) -> AnyEvaluator:
    """Every scorer takes the case's expected output as the recording."""
    if name == "judge":
        return Judge(criterion) if criterion else Judge(SAME_MEANING, name="same_meaning")
    if criterion:
        raise UsageError(f"A criterion is for the judge, and does not go with --scorer {name}.")
    checks: dict[str, Callable[[EvaluatorContext], object]] = {
        "exact": _exact,
        "json": _json,
        "tool-calls": _tool_calls,
    }
    return metric(name=name.replace("-", "_"))(checks[name])


def recorded_calls(expected: Json, metadata: Json) -> list[Json]:
    """The calls that a recorded reply asked for, or that a recorded run made."""
    made = metadata.get("tool_calls") if isinstance(metadata, dict) else None
    return _calls_in(expected) or _calls_in(made)


def _exact(ctx: EvaluatorContext) -> EvaluationReason:
    """White space at either end is not a difference, nor is the order of an object's keys."""
    old, new = (_plain(value) for value in (ctx.expected_output, ctx.output))
    if isinstance(old, str) or isinstance(new, str):
        old, new = shown(old).strip(), shown(new).strip()
    return _verdict(old, new)


def _json(ctx: EvaluatorContext) -> EvaluationReason:
    return _verdict(*(_whole_numbers(unwrapped(_unfenced(_plain(v)))) for v in (ctx.expected_output, ctx.output)))


def _tool_calls(ctx: EvaluatorContext) -> EvaluationReason:
    """The same calls with the same arguments, in any order. They are in the output or, failing that, the trace."""
    wanted = recorded_calls(ctx.expected_output, ctx.metadata)
    if asked := _calls_in(_plain(ctx.output)) or _last_request(ctx):
        same = Counter(map(canonical, wanted)) == Counter(map(canonical, asked))
        return EvaluationReason(True) if same else _verdict(wanted, asked)
    score = expect_tool_calls(wanted, "any_order").score(ctx)
    if score.error is not None:
        raise SpanlabError(score.error)
    return EvaluationReason(bool(score.passed), score.reason)


def _last_request(ctx: EvaluatorContext) -> list[Json]:
    """A candidate that makes one model call and runs no tool has only asked for them."""
    trace = trace_of(ctx)
    if trace.tool_calls or len(trace.model_calls) != 1:
        return []
    return _calls_in(_plain(trace.model_calls[0].tool_calls))


def _calls_in(value: Json) -> list[Json]:
    listed = value.get("tool_calls") if isinstance(value, dict) else value
    if not isinstance(listed, list) or not all(
        isinstance(c, dict) and c.keys() & {"arguments", "function", "input"} for c in listed
    ):
        return []
    calls = map(read_tool_call, listed)
    return [{"name": call.name, "arguments": _whole_numbers(call.arguments or {})} for call in calls]


def _verdict(old: Json, new: Json) -> EvaluationReason:
    same = canonical(old) == canonical(new)
    return EvaluationReason(same, None if same else "\n".join(diff_lines(old, new)))


def _plain(value: object) -> Json:
    return to_jsonable_python(value, fallback=str, bytes_mode="base64")


def _unfenced(value: Json) -> Json:
    return value.strip().removeprefix("```json").strip("`").strip() if isinstance(value, str) else value


def _whole_numbers(value: Json) -> Json:
    """1.0 and 1 are one JSON number, while true is not."""
    if isinstance(value, dict):
        return {key: _whole_numbers(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(_whole_numbers, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
