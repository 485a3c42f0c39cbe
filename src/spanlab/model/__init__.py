"""The nouns that every other package shares. Nothing here does any input or output."""

from spanlab.model.errors import ConfigError, NoSuitesError, NotFoundError, SpanlabError, StoreError, UsageError
from spanlab.model.lazy import Lazy
from spanlab.model.messages import (
    Media,
    Message,
    OtherPart,
    Part,
    Prompt,
    Reasoning,
    Text,
    ToolCall,
    ToolDefinition,
    ToolResult,
)
from spanlab.model.prices import ModelPrice
from spanlab.model.raw import Attributes, Batch, Event, Link, LogRecord, RawSpan, Resource, Scope, SpanKey
from spanlab.model.results import Attempt, Run, Score
from spanlab.model.span import KINDS, MODEL_CALLS, NO_USAGE, Gap, Kind, Span, Usage
from spanlab.model.trace import Trace, TraceSummary
from spanlab.model.values import Json, as_text, iso_time, short_id

__all__ = [
    "KINDS",
    "MODEL_CALLS",
    "NO_USAGE",
    "Attempt",
    "Attributes",
    "Batch",
    "ConfigError",
    "Event",
    "Gap",
    "Json",
    "Kind",
    "Lazy",
    "Link",
    "LogRecord",
    "Media",
    "Message",
    "ModelPrice",
    "NoSuitesError",
    "NotFoundError",
    "OtherPart",
    "Part",
    "Prompt",
    "RawSpan",
    "Reasoning",
    "Resource",
    "Run",
    "Scope",
    "Score",
    "Span",
    "SpanKey",
    "SpanlabError",
    "StoreError",
    "Text",
    "ToolCall",
    "ToolDefinition",
    "ToolResult",
    "Trace",
    "TraceSummary",
    "Usage",
    "UsageError",
    "as_text",
    "iso_time",
    "short_id",
]
