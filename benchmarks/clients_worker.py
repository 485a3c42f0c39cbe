"""One tracer in a process of its own, for `clients.py`. Each line of input names a case and asks for one round.

Replies come from memory, so that no socket adds noise. Every traced call is paired with an untraced one on a client
that keeps the original methods, and a round's answer is the median difference in this thread's CPU, in microseconds.
"""

import json
import statistics
import sys
import time
from functools import partial
from types import MethodType

import httpx2
import openai
from openai.resources.chat.completions import Completions

from tests.support import provider_bodies
from tests.support.provider import Turn

SENTENCE = "The customer asked about order 1182, which left the depot on Tuesday and has not arrived. "
REQUEST = {
    "model": "gpt-4o-mini",
    "messages": [
        {"role": "system", "content": SENTENCE * 8},
        *({"role": role, "content": SENTENCE * 4} for role in ("user", "assistant", "user", "assistant", "user")),
    ],
    "temperature": 0.2,
}
STREAMED = REQUEST | {"stream": True, "stream_options": {"include_usage": True}}
CASES = {"whole": (REQUEST, 150), "streamed": (STREAMED, 40)}
BODY = json.dumps(provider_bodies.whole("chat", Turn(SENTENCE * 4), REQUEST, 1)).encode()
CHUNKS = [
    f"data: {event if isinstance(event, str) else json.dumps(event, separators=(',', ':'))}\n\n".encode()
    for _, event in provider_bodies.events("chat", Turn(" word" * 200), STREAMED, 1)
]


def reply(request):
    if b'"stream"' in request.content:
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=iter(CHUNKS))
    return httpx2.Response(200, headers={"content-type": "application/json"}, content=iter([BODY]))


def new_client():
    http = httpx2.Client(transport=httpx2.MockTransport(reply))
    return openai.OpenAI(base_url="http://127.0.0.1/v1", api_key="none", http_client=http)


def untraced_create():
    client = new_client()
    client.request = MethodType(openai.OpenAI.request, client)
    return partial(Completions.create, client.chat.completions)


def use_spanlab(_sink):
    import spanlab

    spanlab.instrument()
    return spanlab.flush


def use_langfuse(sink):
    import langfuse.openai

    return langfuse.Langfuse(public_key="pk-lf-bench", secret_key="sk-lf-bench", base_url=sink).flush


def use_openinference(sink):
    from openinference.instrumentation.openai import OpenAIInstrumentor
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{sink}/v1/traces")))
    OpenAIInstrumentor().instrument(tracer_provider=provider)
    return provider.force_flush


def cpu_of(create, request):
    began = time.thread_time_ns()
    result = create(**request)
    if "stream" in request:
        for _ in result:
            pass
    return (time.thread_time_ns() - began) / 1000


def main(tracer, sink):
    plain = untraced_create()
    flush = {"spanlab": use_spanlab, "langfuse": use_langfuse, "OpenInference": use_openinference}[tracer](sink)
    traced = new_client().chat.completions.create
    for line in sys.stdin:
        request, calls = CASES[line.strip()]
        added = statistics.median(cpu_of(traced, request) - cpu_of(plain, request) for _ in range(calls))
        flush()
        print(added, calls, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
