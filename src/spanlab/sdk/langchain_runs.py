"""The open spans of LangChain's runs, which start and end in separate callbacks and often in separate tasks."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID

from opentelemetry.context import Context, attach, create_key, get_current, set_value
from opentelemetry.trace import Span, get_current_span, set_span_in_context

from spanlab.exporters.problems import describe, report
from spanlab.model import attributes as names
from spanlab.sdk.scope import current_scope, with_scope
from spanlab.sdk.spans import end_span, record_error, start_span
from spanlab.sdk.steps.step import Step

_RUN = create_key("spanlab-langchain-run")


@dataclass(eq=False, slots=True)
class Run:
    step: Step
    span: Span
    outside: Context
    """What was current before the run, and is again after it."""
    inside: Context = field(default_factory=Context)
    started: float = field(default_factory=time.monotonic)
    streaming: bool = False
    children: set[UUID] = field(default_factory=set)
    parent: Run | None = None
    forget_task: Callable[[], object] = lambda: None


class Runs:
    def __init__(self, scope: str) -> None:
        self._scope = scope
        self._open: dict[UUID, Run] = {}
        self._skipped: dict[UUID, UUID] = {}

    def get(self, run_id: UUID) -> Run | None:
        return self._open.get(run_id)

    def skip(self, run_id: UUID, parent_id: UUID) -> None:
        """A run with no span, whose children belong to its parent."""
        self._skipped[run_id] = self._skipped.get(parent_id, parent_id)

    def start(self, run_id: UUID, parent_id: UUID | None, step: Step, attributes: Mapping[str, Any]) -> None:
        parent = self._open.get(self._skipped.get(parent_id, parent_id)) if parent_id else None
        outside = _past_siblings(get_current(), parent)
        attributes = {**step.attributes, **attributes}
        under = outside if parent is None or outside.get(_RUN) is parent else parent.inside
        under = _labelled(under, attributes)
        span = start_span(step.span_name, attributes, kind=step.span_kind, parent=under, scope=self._scope)
        run = self._open[run_id] = Run(step, span, outside, parent=parent)
        run.inside = set_value(_RUN, run, set_span_in_context(span, under))
        attach(run.inside)
        if parent is not None:
            parent.children.add(run_id)
        else:
            self._end_with_task(run_id, run)

    @contextmanager
    def ending(self, run_id: UUID) -> Iterator[Run | None]:
        """The run, for its last attributes. Its span ends when the block does."""
        self._skipped.pop(run_id, None)
        run = self._open.pop(run_id, None)
        try:
            yield run
        except Exception as error:
            report("langchain", f"the end of a LangChain run could not be recorded. {describe(error)}")
        if run is None:
            return
        for child in list(run.children):
            self._abandon(child)
        if run.parent is not None:
            run.parent.children.discard(run_id)
        run.forget_task()
        end_span(run.span)
        # LangChain ends an async run in a task of its own, where the caller's context cannot be detached. So the
        # context itself goes back to what it was, wherever it is still current.
        dict.update(run.inside, run.outside)
        for key in run.inside.keys() - run.outside.keys():
            dict.pop(run.inside, key, None)

    def _abandon(self, run_id: UUID) -> None:
        """LangChain reports no end for a model or a tool whose task was cancelled."""
        with self.ending(run_id) as run:
            if run is not None:
                record_error(run.span, asyncio.CancelledError("the run was cancelled"))

    def _end_with_task(self, run_id: UUID, run: Run) -> None:
        def when_done(task: asyncio.Future[Any]) -> None:
            if task.cancelled():
                self._abandon(run_id)

        with suppress(RuntimeError):  # no event loop
            if (task := asyncio.current_task()) is not None:
                task.add_done_callback(when_done)
                run.forget_task = lambda: task.remove_done_callback(when_done)


def _labelled(context: Context, attributes: Mapping[str, Any]) -> Context:
    """A run's tags and conversation go on every span inside it, such as the client's own span for a model call."""
    scope = current_scope(context)
    tags = tuple(dict.fromkeys(scope.tags + attributes.get(names.TAGS, ())))
    conversation = scope.conversation or attributes.get(names.CONVERSATION)
    return with_scope(replace(scope, tags=tags, conversation=conversation), context)


def _past_siblings(context: Context, parent: Run | None) -> Context:
    """A batch starts all its runs in one context, and a stream stays open while its reader starts other runs."""
    while isinstance(run := context.get(_RUN), Run) and run is not parent and get_current_span(context) is run.span:
        context = run.outside
    return context
