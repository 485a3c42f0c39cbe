"""Keep spans in the local store, and forward them to Jaeger or any OpenTelemetry collector.

    python examples/forwarding.py [http://127.0.0.1:4318/v1/traces]

Setting OTEL_EXPORTER_OTLP_ENDPOINT before a plain `spanlab.instrument()` does the same with no code.
"""

import sys

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

import spanlab
from spanlab.exporters import SQLiteExporter

endpoint = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:4318/v1/traces"
provider = TracerProvider(resource=Resource.create({"service.name": "order-desk"}))
spanlab.attach(provider, SQLiteExporter(), OTLPSpanExporter(endpoint))


@spanlab.tool
def find_order(number: int, api_key: str) -> str:
    return "shipped"


@spanlab.agent
def order_desk(question: str) -> str:
    return f"Order 7 has {find_order(7, api_key='never leaves this process')}."


print(order_desk("Where is order 7?"))
print("Stored and forwarded." if spanlab.flush(timeout=5) else f"Stored, but {endpoint} did not answer.")
