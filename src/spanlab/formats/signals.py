"""The two kinds of OTLP request that spanlab speaks. Their names are also their paths under `/v1/`."""

from typing import Literal

type Signal = Literal["traces", "logs"]

GRPC_SERVICES: dict[Signal, str] = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
}
