"""Raw spans in the GenAI conventions, with short ids and times in milliseconds."""

import json
from hashlib import md5

from spanlab.model import RawSpan, Resource, Scope

EPOCH_NS = 1_798_761_600_000_000_000  # 2027-01-01T00:00:00Z
APP = Resource({"service.name": "shop"})


def trace_id(name):
    return md5(str(name).encode()).hexdigest()


def span_id(name):
    return trace_id(name)[:16]


def span(name, *, id=None, trace="t", parent=None, at=0, ms=100, by="app", error=None, attributes=None, **more):
    """`id`, `trace` and `parent` are any words; a span's id is its name unless given. `by` is the instrumentation."""
    start = EPOCH_NS + round(at * 1e6)
    return RawSpan(
        trace_id(trace),
        span_id(id or name),
        parent and span_id(parent),
        name,
        start,
        start + round(ms * 1e6),
        {key: value for key, value in (attributes or {}).items() if value is not None},
        scope=Scope(by),
        status=2 if error else 0,
        status_message=error or "",
        **{"resource": APP} | more,
    )


def _usage(tokens):
    return dict(zip(("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"), tokens or (), strict=False))


def _said(role, text):
    return text and json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def llm(id, ask="Hi", answer="Hello", *, model="gpt-4o-mini", tokens=(10, 5), reply_id=None, attributes=None, **more):
    facts = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": model,
        "gen_ai.response.id": reply_id,
        "gen_ai.input.messages": _said("user", ask),
        "gen_ai.output.messages": _said("assistant", answer),
    }
    return span(f"chat {model}", id=id, attributes=facts | _usage(tokens) | (attributes or {}), **more)


def tool(name, arguments=None, result=None, *, id=None, attributes=None, **more):
    facts = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": json.dumps(arguments or {}),
        "gen_ai.tool.call.result": result,
    }
    return span(f"execute_tool {name}", id=id or name, attributes=facts | (attributes or {}), **more)


def agent(name, *, id=None, tokens=None, ms=1000, attributes=None, **more):
    facts = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name} | _usage(tokens)
    return span(f"invoke_agent {name}", id=id or name, ms=ms, attributes=facts | (attributes or {}), **more)
