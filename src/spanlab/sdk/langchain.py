"""A LangChain callback handler that records chains, graph nodes, tools, retrievers and models as spans."""

import time
from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID

import orjson

from spanlab.dialects import langchain as values
from spanlab.dialects import messages as shapes
from spanlab.dialects.prompt import framework_parameters
from spanlab.dialects.view import ERROR, View
from spanlab.exporters.problems import describe, report
from spanlab.model import Json, Kind
from spanlab.model import attributes as names
from spanlab.sdk.langchain_runs import Runs
from spanlab.sdk.serialising import to_json
from spanlab.sdk.spans import captures_content, content, record_error
from spanlab.sdk.steps.step import Step
from spanlab.wire import genai_message, genai_messages, genai_tools, read_tools

try:
    from langchain_core.callbacks import BaseCallbackHandler
except ImportError as missing:
    raise ImportError("spanlab's LangChain handler needs langchain-core: pip install 'spanlab[langchain]'") from missing

_HIDDEN = "langsmith:hidden"
_CONVERSATION_KEYS = ("session_id", "conversation_id", "thread_id")
_JUMPS = ("ParentCommand",)
"""LangGraph raises this to go to another graph's node, which is no failure."""


class SpanlabHandler(BaseCallbackHandler):
    """Pass it in `config={"callbacks": [SpanlabHandler()]}`. One handler serves any number of threads and tasks."""

    # In the caller's own thread and task, so that a span which starts inside a run is that run's child.
    run_inline = True

    def __init__(self) -> None:
        self._runs = Runs("spanlab.langchain")

    def on_chain_start(self, serialized: dict[str, Any] | None, inputs: Any, **run: Any) -> None:
        name = _name(serialized, run, "chain")
        kind: Any = values.chain_kind(name, run.get("metadata") or {})
        if _HIDDEN in (run.get("tags") or ()) and run.get("parent_run_id"):
            self._runs.skip(run["run_id"], run["parent_run_id"])
            return
        # The glue between steps passes on what its neighbours already record.
        self._start(kind, name, None if kind == "other" else values.state_input(_plain(inputs)), run)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **run: Any) -> None:
        with self._runs.ending(run_id) as ended:
            if ended and ended.step.kind != "other":
                # A streamed chain knows its input only now.
                if run.get("inputs") is not None:
                    ended.span.set_attributes(ended.step.input(values.state_input(_plain(run["inputs"]))))
                ended.span.set_attributes(ended.step.output(values.state_output(_plain(outputs))))

    def on_tool_start(self, serialized: dict[str, Any] | None, input_str: str, **run: Any) -> None:
        arguments = {"input": input_str} if run.get("inputs") is None else run["inputs"]
        self._start(
            "tool", _name(serialized, run, "tool"), arguments, run, {names.TOOL_CALL_ID: run.get("tool_call_id")}
        )

    def on_tool_end(self, output: Any, *, run_id: UUID, **run: Any) -> None:
        with self._runs.ending(run_id) as ended:
            if ended:
                found: View = {}
                ended.span.set_attributes(ended.step.output(values.tool_result(found, _plain(output))))
                if getattr(output, "status", None) == "error":
                    record_error(ended.span, ToolError(found.get(ERROR) or ""))

    def on_retriever_start(self, serialized: dict[str, Any] | None, query: str, **run: Any) -> None:
        self._start("retrieval", _name(serialized, run, "retriever"), query, run)

    def on_retriever_end(self, documents: Sequence[Any], *, run_id: UUID, **run: Any) -> None:
        with self._runs.ending(run_id) as ended:
            if ended:
                found = [{"id": each.id, "content": each.page_content, "metadata": each.metadata} for each in documents]
                ended.span.set_attributes(ended.step.output(found))

    def on_chat_model_start(self, serialized: dict[str, Any] | None, messages: list[list[Any]], **run: Any) -> None:
        self._start_call(serialized, _plain(messages[0]), run)

    def on_llm_start(self, serialized: dict[str, Any] | None, prompts: list[str], **run: Any) -> None:
        self._start_call(serialized, prompts[:1] if captures_content() else None, run)

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **run: Any) -> None:
        if (running := self._runs.get(run_id)) and not running.streaming:
            running.streaming = True
            running.span.set_attribute(names.TIME_TO_FIRST_CHUNK, time.monotonic() - running.started)

    def on_llm_end(self, response: Any, *, run_id: UUID, **run: Any) -> None:
        with self._runs.ending(run_id) as ended:
            if ended:
                ended.span.set_attributes(_reply(response))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **run: Any) -> None:
        with self._runs.ending(run_id) as ended:
            if ended:
                record_error(ended.span, error)
                if ended.streaming:
                    ended.span.set_attributes({names.PARTIAL: True, **_reply(run.get("response"))})

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **run: Any) -> None:
        with self._runs.ending(run_id) as ended:
            if ended and type(error).__name__ not in _JUMPS:
                record_error(ended.span, error)

    on_tool_error = on_retriever_error = on_chain_error

    def _start_call(self, serialized: dict[str, Any] | None, sent: Json, run: Mapping[str, Any]) -> None:
        about, settings = run.get("metadata") or {}, run.get("invocation_params") or {}
        model = about.get("ls_model_name") or settings.get("model") or settings.get("model_name")
        facts = {names.REQUEST_MODEL: model, names.PROVIDER: about.get("ls_provider")}
        if captures_content():
            facts |= content(names.INPUT_MESSAGES, genai_messages(shapes.conversation(sent)))
            facts |= content(names.PARAMETERS, framework_parameters(_plain(settings)))
            if tools := read_tools(_plain(settings.get("tools"))):
                facts |= content(names.TOOL_DEFINITIONS, genai_tools(tools))
        self._start("llm", model or _name(serialized, run, "model"), None, run, facts)

    def _start(
        self, kind: Kind, name: str, given: object, run: Mapping[str, Any], facts: Mapping[str, Any] | None = None
    ) -> None:
        try:
            about = run.get("metadata") or {}
            step = Step(kind, name, values.users_tags(run.get("tags") or ()))
            thread = next((str(about[key]) for key in _CONVERSATION_KEYS if about.get(key) is not None), None)
            known = {key: fact for key, fact in {**(facts or {}), names.CONVERSATION: thread}.items() if fact}
            self._runs.start(run["run_id"], run.get("parent_run_id"), step, {**step.input(given), **known})
        except Exception as error:
            report("langchain", f"a LangChain run could not be recorded. {describe(error)}")


class ToolError(Exception):
    """A failure that LangChain handled by handing its message to the model."""


def _name(serialized: Mapping[str, Any] | None, run: Mapping[str, Any], default: str) -> str:
    described = serialized or {}
    return str(run.get("name") or described.get("name") or (described.get("id") or [default])[-1])


def _plain(value: object) -> Json:
    return orjson.loads(to_json(value)) if captures_content() else None


def _reply(result: Any) -> dict[str, Any]:
    if result is None or not result.generations or not result.generations[0]:
        return {}
    first = result.generations[0][0]
    # A Generation dumps its message as the base class, without the tool calls and the usage.
    generation = {"text": first.text, "message": getattr(first, "message", None)}
    found: View = {}
    values.fill_from_result(
        found, orjson.loads(to_json({"generations": [[generation]], "llm_output": result.llm_output}))
    )
    if reason := found.pop(names.FINISH_REASONS, None):
        found[names.FINISH_REASONS] = [reason]
    reply = shapes.reply(found.pop(names.OUTPUT_MESSAGES, None))
    return found | (content(names.OUTPUT_MESSAGES, [genai_message(reply, reason)]) if reply else {})
