"""Trace AI agents with OpenTelemetry, turn traces into regression tests, and find out whether a change helped."""

import sys
from types import ModuleType
from typing import TYPE_CHECKING

from spanlab._exports import lazy_exports

if TYPE_CHECKING:
    from spanlab.evals import score
    from spanlab.experiments import Command, compare
    from spanlab.exporters import to_dataset
    from spanlab.model import Score, Span, SpanlabError, Trace
    from spanlab.recordings import Divergence
    from spanlab.sdk import (
        agent,
        attach,
        capture,
        context,
        flush,
        instrument,
        interrupt,
        llm,
        memory,
        offline,
        on_llm_end,
        on_llm_start,
        on_tool_end,
        on_tool_start,
        operation,
        recorded,
        tool,
        trace,
        wrap,
        wrap_anthropic,
    )
    from spanlab.store import open_store, read_spans
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "spanlab.evals": "score",
            "spanlab.experiments": "Command compare",
            "spanlab.exporters": "to_dataset",
            "spanlab.model": "Score Span SpanlabError Trace",
            "spanlab.recordings": "Divergence",
            "spanlab.sdk": "agent attach capture context flush instrument interrupt llm memory operation recorded "
            "offline on_llm_end on_llm_start on_tool_end on_tool_start tool trace wrap wrap_anthropic",
            "spanlab.store": "open_store read_spans",
        },
    )


class _Package(ModuleType):
    """Importing the package `spanlab.llm` sets that name here, where it has to stay the decorator."""

    def __setattr__(self, name: str, value: object) -> None:
        if not (name == "llm" and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package

__all__ = [
    "Command",
    "Divergence",
    "Score",
    "Span",
    "SpanlabError",
    "Trace",
    "agent",
    "attach",
    "capture",
    "compare",
    "context",
    "flush",
    "instrument",
    "interrupt",
    "llm",
    "memory",
    "offline",
    "on_llm_end",
    "on_llm_start",
    "on_tool_end",
    "on_tool_start",
    "open_store",
    "operation",
    "read_spans",
    "recorded",
    "score",
    "to_dataset",
    "tool",
    "trace",
    "wrap",
    "wrap_anthropic",
]
