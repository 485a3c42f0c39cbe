"""Sending one recorded model call again, whole."""

import difflib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pydantic_evals import Case

from spanlab.evals.evaluators.evaluator import AnyEvaluator
from spanlab.evals.judging.calls import call_model
from spanlab.evals.judging.transcript import reply_text
from spanlab.experiments.experiment import Setting
from spanlab.experiments.replaying import find_recording, redaction_warning, replay
from spanlab.experiments.result import Result
from spanlab.experiments.variants import answer_of
from spanlab.llm import TIMEOUT_S, Model
from spanlab.model import (
    Json,
    Message,
    Prompt,
    Reasoning,
    Span,
    SpanlabError,
    Text,
    Trace,
    UsageError,
    attributes,
)
from spanlab.model.comparison import CallReplay, CallResult
from spanlab.store import Store
from spanlab.wire import Reply, genai_messages

_MOST_LISTED = 8
_MOST_DIFF_LINES = 2000


@dataclass(frozen=True, slots=True)
class Resend:
    call: Span
    model: Model
    prompt: Prompt
    warnings: tuple[str, ...]
    """How the request will differ from the original in ways that the user did not ask for."""


def model_call_in(store: Store, reference: str) -> Span:
    """The call that an id names, or the only one under the span or in the trace that it names."""
    recording = find_recording(store, reference)
    if isinstance(recording, Span) and recording.kind == "llm" and recording.duplicate_of is None:
        return recording
    trace = recording if isinstance(recording, Trace) else store.trace(recording.trace_id)
    if isinstance(recording, Span):
        if recording.kind == "llm":
            return store.span(recording.duplicate_of or "")
        trace = trace.subtree(recording)
    calls = [call for call in trace.model_calls if call.kind == "llm"]
    if len(calls) == 1:
        return calls[0]
    if not calls:
        raise SpanlabError(f"{trace.name} made no model call to send again. Give --candidate to run a function.")
    ids = ", ".join(call.span_id for call in calls[:_MOST_LISTED]) + (", …" if len(calls) > _MOST_LISTED else "")
    raise UsageError(f"{trace.name} made {len(calls)} model calls. Give one of their ids ({ids}), or --candidate.")


def prepare(
    call: Span, *, model: str | None = None, text: str | None = None, temperature: float | None = None
) -> Resend:
    """The request that would be sent. Sends nothing."""
    prompt = call.prompt
    if not prompt.messages and text is None:
        raise SpanlabError(f"The messages of {call.span_id} were not recorded, so there is nothing to send again.")
    target = Model.of(model) if model else _recorded_model(call)
    source = call.attributes.get(attributes.API)
    same_kind = source == target.api and (call.endpoint == target.host or not model or ":" not in model)
    parameters, dropped = target.translate(prompt.parameters, source if same_kind else None)
    if temperature is not None:
        parameters["temperature"] = temperature
    messages = prompt.messages if text is None else _with_question(prompt.messages, text)
    if target.name != call.model:
        # Reasoning is signed by the model that wrote it, and others refuse it.
        messages = tuple(replace(m, parts=tuple(p for p in m.parts if not isinstance(p, Reasoning))) for m in messages)
    prompt = replace(prompt, messages=messages, parameters=parameters)
    return Resend(call, target, prompt, tuple(_warnings(call, prompt, dropped, target)))


def resend(request: Resend, scorer: AnyEvaluator, setting: Setting) -> tuple[CallReplay, Result]:
    """The two calls side by side, and the run that holds the gates' results."""
    call, replies = request.call, []

    async def send() -> Json:
        replies.append(await call_model(request.model, request.prompt, setting.limits.timeout or TIMEOUT_S))
        return answer_of(replies[0])

    old = _side(call)
    measures = {name: getattr(old, name) for name in ("duration_ms", "input_tokens", "output_tokens", "cost_usd")}
    expected = answer_of(Reply((call.reply,) if call.reply else ()))
    case = Case(name=call.span_id, inputs=_question(request.prompt), expected_output=expected, metadata=measures)
    result = replay([case], request.model.name, send, scorer, setting)
    attempt = result.runs[-1].attempt
    if attempt.error is not None:
        raise SpanlabError(attempt.error)
    new = _side(result.traces[attempt.trace_id or ""].model_calls[-1])
    if new.output is None and not new.tool_calls and (said := replies[0].message):
        # Content is not being captured, so only the reply itself has it.
        new = replace(new, output=said.text, tool_calls=said.tool_calls)
    before, after = (reply_text(side.output, side.tool_calls) for side in (old, new))
    old_lines, new_lines = (text.splitlines()[:_MOST_DIFF_LINES] for text in (before, after))
    diff = tuple(difflib.unified_diff(old_lines, new_lines, "recorded", "replayed", lineterm=""))
    return CallReplay(result.run_id, old, new, before == after, diff), result


def _recorded_model(call: Span) -> Model:
    """The span gives only the model's name and API. The address and the key come from the user's own settings."""
    name, api = call.model or call.response_model, call.attributes.get(attributes.API)
    if not name:
        raise UsageError(f"{call.span_id} does not say which model it called. Give --model.")
    if api == "messages" or (api is None and call.provider == "anthropic"):
        prefix, variable = "anthropic", "ANTHROPIC_BASE_URL"
    elif "openrouter" in (call.endpoint or call.provider or ""):
        prefix, variable = "openrouter", "OPENROUTER_API_KEY"
    else:
        prefix, variable = "openai" if api == "responses" else "openai-chat", "OPENAI_BASE_URL"
    model = Model.of(f"{prefix}:{name}")
    # What was said to a local or private model must not go to a public one unasked.
    same_place = call.endpoint == model.host if call.endpoint else call.provider == model.provider
    if not same_place and not os.environ.get(variable):
        went = call.endpoint or call.provider or "an unknown provider"
        raise UsageError(
            f"This call went to {went}, and spanlab sends nothing to an address that only a span names. "
            f"Set {variable} to it, or give --model."
        )
    return model


def _warnings(call: Span, prompt: Prompt, dropped: list[str], target: Model) -> Iterator[str]:
    if redacted := redaction_warning([prompt.system, genai_messages(prompt.messages), dict(prompt.parameters)]):
        yield redacted
    if dropped:
        yield f"Left out, because {target.name} does not take them: {', '.join(dropped)}."
    if "dropped attributes" in call.gaps:
        yield "The recording lost some attributes, so the request may lack part of the conversation."


def _last_question(messages: tuple[Message, ...]) -> int | None:
    return next((i for i in reversed(range(len(messages))) if messages[i].role == "user" and messages[i].text), None)


def _question(prompt: Prompt) -> str | None:
    return None if (index := _last_question(prompt.messages)) is None else prompt.messages[index].text


def _with_question(messages: tuple[Message, ...], text: str) -> tuple[Message, ...]:
    """The tool turns after the old question were about that question, so they go with it. Attachments stay."""
    if (index := _last_question(messages)) is None:
        return (*messages, Message("user", (Text(text),)))
    others = (part for part in messages[index].parts if not isinstance(part, Text))
    return (*messages[:index], Message("user", (Text(text), *others)))


def _side(call: Span) -> CallResult:
    return CallResult(
        call.model or call.response_model,
        call.input,
        call.output,
        call.tool_calls,
        call.duration_ms,
        call.input_tokens,
        call.output_tokens,
        call.cost_usd,
        call.error,
        call.trace_id,
        call.span_id,
    )
