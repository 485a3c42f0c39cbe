"""Tracing a Python program. Everything here emits standard OpenTelemetry spans in the GenAI conventions."""

from typing import TYPE_CHECKING

from spanlab._exports import lazy_exports

if TYPE_CHECKING:
    from spanlab.sdk.callbacks import on_llm_end, on_llm_start, on_tool_end, on_tool_start, remove_callback
    from spanlab.sdk.capturing import Captured, capture, own_trace
    from spanlab.sdk.clients import wrap, wrap_anthropic
    from spanlab.sdk.recording import offline, recorded
    from spanlab.sdk.setup import attach, flush, instrument, reset
    from spanlab.sdk.steps.agents import agent
    from spanlab.sdk.steps.blocks import interrupt, trace
    from spanlab.sdk.steps.decorators import llm, memory, operation, tool
    from spanlab.sdk.steps.tagging import context
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "spanlab.sdk.steps.agents": "agent",
            "spanlab.sdk.steps.blocks": "interrupt trace",
            "spanlab.sdk.callbacks": "on_llm_end on_llm_start on_tool_end on_tool_start remove_callback",
            "spanlab.sdk.capturing": "Captured capture own_trace",
            "spanlab.sdk.clients": "wrap wrap_anthropic",
            "spanlab.sdk.steps.decorators": "llm memory operation tool",
            "spanlab.sdk.recording": "offline recorded",
            "spanlab.sdk.steps.tagging": "context",
            "spanlab.sdk.setup": "attach flush instrument reset",
        },
    )

__all__ = [
    "Captured",
    "agent",
    "attach",
    "capture",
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
    "operation",
    "own_trace",
    "recorded",
    "remove_callback",
    "reset",
    "tool",
    "trace",
    "wrap",
    "wrap_anthropic",
]
