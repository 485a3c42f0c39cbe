"""Runs one agent under its own instrumentation, into the store."""

import asyncio
import contextlib
import importlib
import inspect
import sys

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from spanlab.exporters import SQLiteExporter

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(SQLiteExporter()))
trace.set_tracer_provider(provider)
module = importlib.import_module(sys.argv[1])
module.instrument(provider)

# A bare client has no span for the whole run, so its application opens one, as a web framework would.
request = provider.get_tracer("app").start_as_current_span("POST /ask")
with request if sys.argv[1] == "on_openai" else contextlib.nullcontext():
    if inspect.isawaitable(result := module.answer("Refund order 7")):
        asyncio.run(result)
provider.shutdown()
