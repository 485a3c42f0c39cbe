"""What OpenInference's instrumentors for agent frameworks add to, or get wrong about, the plain vocabulary."""

import re
from collections.abc import Callable

from spanlab.dialects import view as extra
from spanlab.dialects.values import dig, text
from spanlab.dialects.view import View
from spanlab.model import Json, as_text
from spanlab.model import attributes as names
from spanlab.wire.shapes import first_of, object_of

# LlamaIndex traces every method. These only prepare or pass on a call whose own span is beside or below them.
_LLAMAINDEX_GLUE = re.compile(r".*\.(_|a?(stream_)?(structured_)?predict|a?stream$)|BaseWorkflowAgent\.")
_LLAMAINDEX_AGENT = re.compile(r"\w*Agent(Workflow)?\.run$")
# A crew or a flow that has no name is called by an id, which is another in every run.
_CREWAI_ID = re.compile(r"_[0-9a-f-]{36}$")
_SMOLAGENTS_PASS = re.compile(r"Step [0-9]+$")


def _llamaindex(view: View, name: str) -> None:
    made = object_of(view.get(extra.OUTPUT))
    if _LLAMAINDEX_AGENT.match(name):
        # Its values are cut-off reprs of the workflow's state. The run's model calls say more.
        view.update({names.KIND: "agent", names.STEP: name.removesuffix(".run"), extra.INPUT: None, extra.OUTPUT: None})
    elif view[names.KIND] == "tool":
        if "raw_output" in made:
            view[extra.OUTPUT] = made["raw_output"]
            view[extra.ERROR] = as_text(made["raw_output"]) if made.get("is_error") else None
    elif _LLAMAINDEX_GLUE.match(name) and names.INPUT_TOKENS not in view:
        view[names.KIND] = "other"


def _crewai(view: View, name: str) -> None:
    kind = view[names.KIND]
    if kind == "agent":
        view[names.STEP] = text(view.get("graph.node.id")) or name.removesuffix("._execute_core")
        view[extra.INPUT] = dig(view.get(extra.OUTPUT), "description") or view.get("task_description")
    elif name.endswith(".kickoff"):
        view[names.STEP] = _CREWAI_ID.sub("", name.removesuffix(".kickoff"))
    if kind != "tool":
        view[extra.OUTPUT] = _crew_answer(view.get(extra.OUTPUT))


def _crew_answer(made: Json) -> Json:
    return first_of(made, "pydantic", "json_dict", "raw") if "raw" in object_of(made) else made


def _smolagents(view: View, name: str) -> None:
    if view[names.KIND] == "agent":
        view[names.STEP] = name.removesuffix(".run")
        view[extra.INPUT] = dig(view.get(extra.INPUT), "task")
    elif _SMOLAGENTS_PASS.match(name):
        view[names.KIND] = "other"


def _openai_agents(view: View, name: str) -> None:
    if name == "turn" and view[names.KIND] == "operation":
        view[names.KIND] = "other"
    elif view[names.KIND] == "tool" and name.startswith("handoff") and "tool.name" not in view:
        # It passes the conversation to another agent, and no function runs.
        view[names.KIND] = "operation"


REFINEMENTS: dict[str, Callable[[View, str], None]] = {
    "openinference.instrumentation.llama_index": _llamaindex,
    "openinference.instrumentation.crewai": _crewai,
    "openinference.instrumentation.smolagents": _smolagents,
    "openinference.instrumentation.openai_agents": _openai_agents,
}
"""By scope. One pass through an agent's loop is `other` in every framework, so that their steps compare."""
