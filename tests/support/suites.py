"""Stores and suite files for the tests of evaluation."""

import itertools
import json
import secrets
import textwrap
import time
from pathlib import Path

from spanlab.model import Batch, RawSpan
from spanlab.store import open_store

_ORDER = itertools.count(1)
IMPORTS = """\
import spanlab
from pydantic_evals import Case
from pydantic_evals.evaluators import *
from spanlab.evals import *
"""


def write(path, source, imports=IMPORTS):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(imports + textwrap.dedent(source), encoding="utf-8")


def new_span(name, attributes, parent=None, *, ms=100, **fields):
    start = time.time_ns() - 10**10 if parent is None else parent.start_ns + 1000 * next(_ORDER)
    ids = (parent.trace_id if parent else secrets.token_hex(16), secrets.token_hex(8), parent and parent.span_id)
    return RawSpan(*ids, name, start, start + ms * 10**6, attributes, **fields)


def reply(text, parent=None, *, tags=(), model="gpt-4o-mini", tokens=(10, 5), **fields):
    """A model call. With no text, its content was not captured."""
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": model, "gen_ai.provider.name": "openai"}
    if text is not None:
        for side, role, said in ("input", "user", "Hi"), ("output", "assistant", text):
            messages = [{"role": role, "parts": [{"type": "text", "content": said}]}]
            attributes[f"gen_ai.{side}.messages"] = json.dumps(messages)
    if tokens:
        attributes |= {"gen_ai.usage.input_tokens": tokens[0], "gen_ai.usage.output_tokens": tokens[1]}
    return new_span(f"chat {model}", attributes | ({"spanlab.tags": list(tags)} if tags else {}), parent, **fields)


def agent():
    return new_span("invoke_agent shop", {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "shop"})


def tool(name, parent):
    """Under a name that pydantic-evals would not recognise."""
    return new_span(name, {"openinference.span.kind": "TOOL", "tool.name": name, "input.value": "{}"}, parent)


def add(*spans):
    """Put spans in the project's store. A string is a model's reply."""
    spans = [reply(span) if isinstance(span, str) else span for span in spans]
    with open_store() as store:
        store.add(Batch(spans))
    return spans


def run_json(cli, *words, exit_code=0):
    result = cli(*words, "--format", "json")
    assert result.exit_code == exit_code, result.stderr
    return json.loads(result.stdout)


def counts(report):
    """Each metric as (passed, total, errors, skipped)."""
    return {
        name: (metric["passed"], metric["total"], metric["errors"], metric["skipped"])
        for suite in report["suites"].values()
        for name, metric in suite["metrics"].items()
    }
