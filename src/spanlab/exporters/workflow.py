"""Agents' runs, gathered in memory as one workflow document."""

import json
import os
import threading
import uuid
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict

from spanlab.exporters.base import BatchExporter
from spanlab.exporters.policy import Patterns
from spanlab.exporters.problems import describe, report
from spanlab.files import replacing
from spanlab.model import Batch, ConfigError, Json, NotFoundError, RawSpan, Span, SpanlabError, Trace
from spanlab.model import attributes as names
from spanlab.redaction import Redactor

NO_AGENT = "default"
"""The agent id of steps that no agent ran."""
_TYPES = {"agent": "AGENT", "llm": "LLM", "embedding": "LLM", "tool": "TOOL", "retrieval": "MEMORY_READ"}
_SEND_SECONDS = 30


class WorkflowStep(TypedDict):
    step_id: str
    type: str
    input: Json
    output: Json
    timestamp: str
    latency: float
    tool_name: str | None


class WorkflowAgent(TypedDict):
    agent_id: str
    steps: list[WorkflowStep]


class Workflow(TypedDict):
    workflow_id: str
    agents: list[WorkflowAgent]


class WorkflowExporter(BatchExporter):
    """Gathers the traces of one agent after another until `reset()`. It keeps the latest `max_spans` spans."""

    def __init__(
        self, url: str | None = None, *, max_spans: int = 10_000, redact: Patterns = (), capture_content: bool = True
    ) -> None:
        super().__init__(redact=redact, capture_content=capture_content)
        self.url = url
        self.workflow_id = str(uuid.uuid4())
        self.dropped = 0
        """How many of the current workflow's spans have been pushed out."""
        self._spans: deque[tuple[str, RawSpan]] = deque(maxlen=max_spans)
        self._lock = threading.Lock()

    def write(self, batch: Batch) -> None:
        with self._lock:
            for span in batch.spans:
                if self._spans and len(self._spans) == self._spans.maxlen and self._spans[0][0] == self.workflow_id:
                    self.dropped += 1
                self._spans.append((self.workflow_id, span))
        if self.dropped:
            limit = self._spans.maxlen
            report("workflow", f"the workflow holds its latest {limit:,} spans only. Call reset(), or raise max_spans.")

    def workflow(self, workflow_id: str | None = None) -> Workflow:
        """The current workflow, or an earlier one for as long as later spans have not pushed it out."""
        from spanlab.store import to_traces

        self.catch_up()
        with self._lock:
            wanted = workflow_id or self.workflow_id
            spans = [span for owner, span in self._spans if owner == wanted]
            if not spans and wanted != self.workflow_id:
                raise NotFoundError(f"There is no workflow {wanted!r}. The current one is {self.workflow_id}.")
        return Workflow(workflow_id=wanted, agents=_agents(to_traces(Batch(spans))))

    def reset(self) -> None:
        """Start a new, empty workflow under a new id."""
        self.catch_up()
        with self._lock:
            self.workflow_id, self.dropped = str(uuid.uuid4()), 0

    def save(self, path: str | os.PathLike[str], workflow_id: str | None = None) -> None:
        document = self.workflow(workflow_id)
        with replacing(Path(path)) as file:
            json.dump(document, file, indent=2, ensure_ascii=False, default=str)

    def send(self, workflow_id: str | None = None) -> None:
        """POST a workflow as JSON. Raises SpanlabError unless the answer is 2xx. Either way the data stays."""
        import httpx2
        import orjson

        url = self.url or os.environ.get("SPANLAB_WORKFLOW_URL")
        if not url:
            raise ConfigError("There is nowhere to send the workflow. Give url=, or set SPANLAB_WORKFLOW_URL.")
        body = orjson.dumps(self.workflow(workflow_id), default=str)
        try:
            reply = httpx2.post(url, content=body, headers={"content-type": "application/json"}, timeout=_SEND_SECONDS)
            problem = None if reply.is_success else f"it answered {reply.status_code}"
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            problem = describe(error)
        if problem:
            raise SpanlabError(Redactor().text(f"The workflow was not sent to {url.partition('?')[0]}: {problem}."))


def _agents(traces: Iterable[Trace]) -> list[WorkflowAgent]:
    """Each step belongs to the nearest agent above it."""
    owned: list[tuple[str, Span, str]] = []
    for trace in traces:
        owners: dict[str | None, str] = {}
        for _, span in trace.walk():
            own_id = str(span.attributes.get(names.AGENT_ID) or span.step) if span.kind == "agent" else None
            owner = owners[span.span_id] = own_id or owners.get(span.parent_id, NO_AGENT)
            if (step_type := _type(span)) and span.duplicate_of is None and not span.from_judge:
                owned.append((owner, span, step_type))
    steps: dict[str, list[WorkflowStep]] = {}
    for owner, span, step_type in sorted(owned, key=lambda entry: entry[1].raw.start_ns):
        steps.setdefault(owner, []).append(_step(span, step_type))
    return [WorkflowAgent(agent_id=owner, steps=own_steps) for owner, own_steps in steps.items()]


def _type(span: Span) -> str | None:
    if span.kind != "memory":
        return _TYPES.get(span.kind)
    reads = span.attributes.get(names.OPERATION, "search_memory") == "search_memory"
    return "MEMORY_READ" if reads else "MEMORY_WRITE"


def _step(span: Span, step_type: str) -> WorkflowStep:
    output = span.output
    if output is None and span.tool_calls:
        output = [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in span.tool_calls]
    return WorkflowStep(
        step_id=span.span_id,
        type=step_type if span.error is None else f"{step_type}_ERROR",
        input=span.input,
        output=output if span.error is None else span.error,
        timestamp=span.start,
        latency=round(span.duration_ms, 3),
        tool_name=span.tool_name,
    )
