"""Whether a call that is made now is the call that was recorded, and if not, where they differ."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from spanlab.model import Json, Lazy, Message, Prompt, ToolDefinition
from spanlab.recordings.comparable import Ignore, as_history, canonical, conversation
from spanlab.recordings.steps import ModelStep, ToolStep
from spanlab.redaction import Redactor
from spanlab.redaction.names import PLACEHOLDER
from spanlab.wire.shapes import first_of, object_of, present

# How a reply is delivered, stored or billed does not change what it says.
_NOT_COMPARED = frozenset(
    {"stream", "stream_options", "user", "safety_identifier", "prompt_cache_key", "metadata", "store", "include"}
    | {"previous_response_id", "service_tier"}
)
# Frameworks rename and reshape parameters, so only these can be read from their spans. Each has several names.
_PORTABLE = {
    "temperature": ("temperature",),
    "top_p": ("top_p",),
    "seed": ("seed",),
    "max_tokens": ("max_tokens", "max_completion_tokens", "max_output_tokens"),
    "presence_penalty": ("presence_penalty",),
    "frequency_penalty": ("frequency_penalty",),
}
_DATED = re.compile(r"(-latest|-\d{4}-\d\d-\d\d|-\d{8}|-\d{4})$")
_LONGEST_SECRET = 8192


class Difference(NamedTuple):
    field: str
    recorded: Json
    now: Json


@dataclass(frozen=True, slots=True)
class ToolAsked:
    name: str
    arguments: Json
    defaults: Mapping[str, Json] = field(default_factory=dict)
    """Passing a parameter's default and leaving it out are the same call."""
    validated: Callable[[Json], Json] = lambda arguments: arguments
    """What the function receives when a framework validates these arguments of a model's."""


@dataclass(frozen=True, slots=True)
class ModelAsked:
    model: str | None
    prompt: Prompt
    system: Json
    history: tuple[Message, ...]
    conversation: Lazy[Json]


class Matcher:
    def __init__(self, ignore: Ignore, redactor: Redactor) -> None:
        self._ignore, self._redactor = ignore, redactor
        # Each call of a conversation repeats all the text before it.
        self._clean_text = functools.lru_cache(maxsize=4096)(lambda text: ignore(redactor.text(text)))

    def asked(self, model: str | None, prompt: Prompt) -> ModelAsked:
        system = self._clean((prompt.system or "").strip())
        history = tuple(map(as_history, prompt.messages))
        return ModelAsked(model, prompt, system, history, Lazy(lambda: conversation(history, self._clean)))

    def model_key(self, system: str | None, history: Sequence[Message]) -> int:
        """A key only puts likely steps first, so that thousands of parallel calls are not compared in pairs."""
        ends = conversation((*history[:1], *history[1:][-2:]), self._clean)
        return hash((self._clean((system or "").strip()), canonical(ends)))

    def tool_key(self, name: str, arguments: Json) -> int:
        return hash((name, canonical(self._arguments(arguments))))

    def _clean(self, value: Json) -> Json:
        return self._clean_text(value) if isinstance(value, str) else self._ignore(self._redactor.value(value))

    def model_differences(self, step: ModelStep, now: ModelAsked) -> Iterator[Difference]:
        if step.model and not _same_model(step, now.model or ""):
            yield Difference("model", step.model, now.model)
        if not step.prompt.messages and step.error is not None:
            return
        texts = [self._clean(text.strip()) for text in (step.instructions, step.prompt.system) if text]
        orders = () if step.exact else (texts, texts[::-1])
        if not any(agrees(_unspaced("\n".join(order)), _unspaced(now.system)) for order in orders):
            yield from _unless_same("system text", "\n".join(texts), now.system)
        if step.prompt.messages != now.history:
            yield from _unless_same("messages", conversation(step.prompt.messages, self._clean), now.conversation.get())
        if step.exact or step.prompt.tools:
            described = step.exact or any(tool.description for tool in step.prompt.tools)
            shaped = step.exact or any(tool.parameters for tool in step.prompt.tools)
            offered = [
                {t.name: self._clean(_tool_facts(t, step.exact, described, shaped)) for t in prompt.tools}
                for prompt in (step.prompt, now.prompt)
            ]
            yield from _unless_same("tools", *offered)
        recorded, sent = (self._clean(_parameters(p.parameters, step.exact)) for p in (step.prompt, now.prompt))
        yield from _unless_same("parameters", recorded, sent if step.exact else {k: sent.get(k) for k in recorded})

    def _arguments(self, given: Json) -> Json:
        return self._clean({} if given is None else given)

    def tool_differences(self, step: ToolStep, now: ToolAsked) -> Iterator[Difference]:
        if step.name != now.name:
            yield Difference("tool", step.name, now.name)
        sent = self._arguments(_beyond_defaults(now.arguments, now.defaults))
        recorded = self._arguments(_beyond_defaults(step.arguments, now.defaults))
        if not step.exact and step.name == now.name and not agrees(recorded, sent):
            recorded = self._arguments(_beyond_defaults(now.validated(step.arguments), now.defaults))
        yield from _unless_same("arguments", recorded, sent)


def _beyond_defaults(arguments: Json, defaults: Mapping[str, Json]) -> Json:
    if not isinstance(arguments, dict):
        return arguments
    return {
        name: value for name, value in arguments.items() if not (name in defaults and agrees(value, defaults[name]))
    }


def _unspaced(text: str) -> list[str]:
    """A framework joins several system texts in one way for its span and in another for the request."""
    return [line.rstrip() for line in text.split("\n") if line.strip()]


def _same_model(step: ModelStep, asked: str) -> bool:
    """Some instrumentations record only the dated name that the provider answered with."""
    return asked == step.model or (not step.exact and asked == _DATED.sub("", step.model or ""))


def _tool_facts(tool: ToolDefinition, exact: bool, described: bool, shaped: bool) -> Json:
    """A framework rewrites a schema for each provider after tracing it, but keeps the parameters' names."""
    names = sorted(object_of(object_of(tool.parameters).get("properties")))
    return present(
        description=(tool.description or None) if described else None,
        parameters=tool.parameters if exact else names if shaped else None,
    )


def _parameters(given: Mapping[str, Json], exact: bool) -> dict[str, Json]:
    if exact:
        return present(**{name: value for name, value in given.items() if name not in _NOT_COMPARED})
    return present(**{name: first_of(given, *names) for name, names in _PORTABLE.items()})


def _unless_same(part: str, recorded: Json, now: Json) -> Iterator[Difference]:
    if not agrees(recorded, now):
        yield Difference(part, recorded, now)


def agrees(recorded: Json, now: Json) -> bool:
    """Equal as JSON, but for what was redacted in the recorded value."""
    if isinstance(recorded, dict) and isinstance(now, dict):
        return recorded.keys() == now.keys() and all(agrees(recorded[k], now[k]) for k in recorded)
    if isinstance(recorded, list) and isinstance(now, list):
        pairs = zip(recorded, now, strict=False)
        return len(recorded) == len(now) and all(agrees(one, other) for one, other in pairs)
    if recorded == now or (recorded != recorded and now != now):  # NaN is not equal to itself
        return isinstance(recorded, bool) == isinstance(now, bool)
    return isinstance(recorded, str) and isinstance(now, (str, int)) and _fits_around_secrets(recorded, str(now))


def _fits_around_secrets(recorded: str, now: str) -> bool:
    """A placeholder stands for one word, so that a test's dummy key matches where the real one was redacted."""
    first, *others = PLACEHOLDER.split(recorded)
    if not others or not now.startswith(first):
        return False
    at = len(first)
    for index, text in enumerate(others, 1):
        end = len(now) - len(text) if index == len(others) else now.find(text, at + 1, at + _LONGEST_SECRET + len(text))
        if end <= at or not now.startswith(text, end) or now[at:end].split() != [now[at:end]]:
            return False
        at = end + len(text)
    return True
