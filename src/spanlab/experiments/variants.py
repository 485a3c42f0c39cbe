"""Models, functions and commands, as tasks that the runner can run."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pydantic_ai.models import Model as PydanticModel

from spanlab.evals.judging.calls import call_model
from spanlab.evals.judging.evidence import shown
from spanlab.evals.judging.prompts import said
from spanlab.evals.running.runner import Variant
from spanlab.evals.running.tasks import AnyCase
from spanlab.experiments.command import Command
from spanlab.exporters.dataset_rows import EXPERIMENT
from spanlab.exporters.policy import current_redactor
from spanlab.llm import TIMEOUT_S, AnyModel, Model
from spanlab.model import Json, Message, Prompt, Text, UsageError
from spanlab.wire import Reply, make_prompt, read_messages, read_parts, read_tools

type AnyVariant = AnyModel | Command | Callable[..., Any]
type Variants = Mapping[str, AnyVariant] | Iterable[AnyVariant]


def named(variants: Variants) -> dict[str, AnyVariant]:
    """A variant that is given twice is compared with itself, which shows how much of a gap is noise."""
    if isinstance(variants, Mapping):
        return distinct((str(name), variant) for name, variant in variants.items())
    given = [variants] if isinstance(variants, str | Command | PydanticModel) or callable(variants) else variants
    return distinct((_name_of(variant), variant) for variant in given)


def distinct(variants: Iterable[tuple[str, AnyVariant]]) -> dict[str, AnyVariant]:
    seen: Counter[str] = Counter()
    found = {}
    for given, variant in variants:
        name = current_redactor().text(given)  # A command may have a key among its words.
        seen[name] += 1
        found[name if seen[name] == 1 else f"{name} #{seen[name]}"] = variant
    return found


def is_model(variant: AnyVariant) -> bool:
    return isinstance(variant, str | PydanticModel)


def runnable(name: str, variant: AnyVariant, store: str, concurrency: int | None, timeout: float | None) -> Variant:
    """Raises, before anything is run, for a model with no key or a command with no program."""
    if isinstance(variant, Command):
        variant.resolved()
        environment = {**os.environ, "SPANLAB_STORE": store, "SPANLAB_TAGS": EXPERIMENT}

        async def run_command(case: AnyCase) -> str:
            return await variant.run(shown(case.inputs), environment)

        return Variant(name, run_command, external=True)
    if isinstance(variant, str | PydanticModel):
        model = Model.of(variant, concurrency)

        async def ask_model(case: AnyCase) -> Json:
            return answer_of(await call_model(model, prompt_of(case, model), timeout or TIMEOUT_S))

        return Variant(name, ask_model)
    if not callable(variant):
        raise UsageError(f"The variant {name} should be a model, a function or a Command, not {variant!r}.")
    return Variant(name, variant)


def prompt_of(case: AnyCase, model: Model) -> Prompt:
    """The input, with the system text, history, tools and parameters that `spanlab dataset` keeps in the metadata."""
    around = case.metadata if isinstance(case.metadata, dict) else {}
    given = case.inputs.get("messages", case.inputs) if isinstance(case.inputs, dict) else case.inputs
    if isinstance(given, list) and given and all(isinstance(turn, dict) and "role" in turn for turn in given):
        question = read_messages(given)
    elif attachments := around.get("attachments"):
        question = (Message("user", (Text(shown(given)), *read_parts(attachments))),)
    else:
        question = (said("user", shown(given)),)
    before, after, tools = (_listed(around.get(name)) for name in ("history", "tool_turns", "tools"))
    parameters = around["parameters"] if isinstance(around.get("parameters"), dict) else {}
    return make_prompt(
        [*read_messages(before), *question, *read_messages(after)],
        around.get("system") or around.get("system_prompt"),
        read_tools(tools),
        model.translate(parameters)[0],
    )


def answer_of(reply: Reply) -> Json:
    """The text or, when the model asks for tools, its calls as a dataset lists them."""
    message = reply.message or Message("assistant")
    return [{"name": call.name, "arguments": call.arguments} for call in message.tool_calls] or message.text or ""


def _listed(value: Json) -> list[Json]:
    """A table's own column of the same name is not a conversation."""
    return value if isinstance(value, list) else []


def _name_of(variant: AnyVariant) -> str:
    if isinstance(variant, str):
        return variant
    if isinstance(variant, PydanticModel):
        return variant.model_name
    if isinstance(variant, Command):
        return variant.name
    function = getattr(variant, "func", variant)
    name = getattr(function, "__name__", type(function).__name__)
    return f"{module}:{name}" if (module := getattr(function, "__module__", None)) else name
