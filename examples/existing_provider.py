"""Add spanlab's exporters to a program that already has a TracerProvider and the stock OpenAIInstrumentor.

The model is scripted, so no key is needed. For a real one, use `OpenAI()`.
"""

import httpx2
from openai import OpenAI
from opentelemetry.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import spanlab
from spanlab.exporters import DatasetExporter, JSONLExporter, SQLiteExporter

REPLY = {
    "id": "chatcmpl-1",
    "object": "chat.completion",
    "model": "gpt-6-luna",
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Paris."}}],
    "usage": {"prompt_tokens": 14, "completion_tokens": 2, "total_tokens": 16},
}

provider = TracerProvider()
OpenAIInstrumentor().instrument(tracer_provider=provider)

cases = DatasetExporter()
for exporter in (SQLiteExporter("runs.db"), JSONLExporter("runs.jsonl"), cases):
    provider.add_span_processor(BatchSpanProcessor(exporter))

scripted = httpx2.MockTransport(lambda request: httpx2.Response(200, json=REPLY))
client = OpenAI(api_key="unused", http_client=httpx2.Client(transport=scripted))
client.chat.completions.create(model="gpt-6-luna", messages=[{"role": "user", "content": "Capital of France?"}])
provider.shutdown()

with spanlab.open_store("runs.db") as store:
    for span in store.spans(kind="llm"):
        print(f"{span.input} -> {span.output} ({span.input_tokens} + {span.output_tokens} tokens)")
cases.to_dataset(name="capitals").to_file("capitals.yaml")
print("Wrote runs.db, runs.jsonl and capitals.yaml. Next: spanlab spans --store runs.db")
