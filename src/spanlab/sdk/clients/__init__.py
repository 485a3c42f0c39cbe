"""Tracing of the OpenAI and Anthropic clients, at the level of their HTTP requests."""

from spanlab.sdk.clients.answers import Asked
from spanlab.sdk.clients.streams import end_open_calls, end_open_streams
from spanlab.sdk.clients.switches import (
    answering,
    enable_clients,
    instrument_clients,
    uninstrument_clients,
    wrap,
    wrap_anthropic,
)

__all__ = [
    "Asked",
    "answering",
    "enable_clients",
    "end_open_calls",
    "end_open_streams",
    "instrument_clients",
    "uninstrument_clients",
    "wrap",
    "wrap_anthropic",
]
