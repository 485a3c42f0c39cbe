"""What can be told from outside a program: the configuration, the store, the environment and the packages."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from spanlab.config import Config, find_store, is_url, load_config
from spanlab.exporters.otlp import OTLPExporter
from spanlab.exporters.policy import CONTENT_VARIABLE, content_turned_off
from spanlab.model import ConfigError, Span, SpanlabError
from spanlab.model.findings import Finding
from spanlab.sdk.forwarding import forwarding_is_on
from spanlab.sdk.losses import recent_losses
from spanlab.store import open_store

_SAMPLE = 200
_CLIENTS = ("spanlab", "opentelemetry-sdk", "openai", "anthropic")
_FRAMEWORKS = {
    "pydantic-ai-slim": "Pydantic AI records its agents and tools only after Agent.instrument_all().",
    "langchain-core": "LangChain's chains and tools are recorded only through a callback handler or an instrumentor.",
}
_INSTRUMENTOR = re.compile(r"(?:opentelemetry|openinference)-instrumentation-.+|logfire|langfuse|traceloop-sdk")


def examine_project(*, expects_spans: bool = True) -> Iterator[Finding]:
    """A program that is examined too may rightly use another store, and then this one may be empty."""
    try:
        config = load_config()
    except ConfigError as error:
        yield Finding("configuration", "problem", str(error))
        return
    yield Finding("configuration", "ok", str(config.path or "none found, so the defaults apply"))
    yield from _store(config, expects_spans)
    yield _content(config)
    yield from _environment()
    yield from _forwarding()
    yield from _packages()
    losses = recent_losses()
    yield from (Finding("dropped", "note", line) for line in losses[-5:])
    if not losses:
        yield Finding("dropped", "ok", "no program has reported dropping a span")


def _store(config: Config, expects_spans: bool) -> Iterator[Finding]:
    location = find_store(config=config)
    origin = "--store or SPANLAB_STORE" if os.getenv("SPANLAB_STORE") else "configured" if config.store else "default"
    where = f"{location} ({origin})"
    if not is_url(location):
        path = Path(location)
        nearest = next(place for place in (path, *path.parents) if place.exists())
        if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
            yield Finding("store", "problem", f"{where} cannot be written, because of {nearest}.")
            return
    try:
        with open_store(location) as store:
            count, latest = store.count(), store.spans(limit=_SAMPLE)
    except SpanlabError as error:
        yield Finding("store", "problem", str(error))
        return
    if not latest:
        advice = "Call spanlab.instrument(), or use `spanlab run -- python app.py`, from inside this project."
        yield Finding("store", "problem" if expects_spans else "note", f"{where} holds no spans. {advice}")
        return
    yield Finding("store", "ok", f"{where}: spans {count:,}, the latest at {latest[0].start[:19]}Z")
    yield from _latest(latest)


def _latest(spans: list[Span]) -> Iterator[Finding]:
    scopes = Counter(span.raw.scope.name or "unnamed" for span in spans)
    yield Finding("recorded by", "ok", ", ".join(f"{name} ({count})" for name, count in scopes.most_common(8)))
    calls = [span for span in spans if span.is_model_call and span.error is None]
    if not calls:
        advice = "Only the openai and anthropic clients are traced by themselves; mark other calls with @spanlab.llm."
        yield Finding("model calls", "note", f"None among the latest {len(spans)} spans. {advice}")
    gaps = {
        "have no content. Most instrumentors capture it only when asked.": [c for c in calls if not c.content_captured],
        "have no token counts. A chat stream has them only with include_usage.": [
            call for call in calls if not call.usage.known
        ],
        "lost attributes. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT.": [c for c in calls if c.raw.dropped_attributes],
    }
    for gap, found in gaps.items():
        if found:
            yield Finding("model calls", "note", f"{len(found)} of the latest {len(calls)} {gap}")


def _content(config: Config) -> Finding:
    if content_turned_off() or not config.capture_content:
        cause = CONTENT_VARIABLE if config.capture_content else "capture_content in the configuration"
        return Finding("content", "note", f"not captured, because of {cause}")
    return Finding("content", "ok", f"captured, without credentials; patterns of your own: {len(config.redact)}")


def _environment() -> Iterator[Finding]:
    if os.getenv("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        yield Finding("environment", "problem", "OTEL_SDK_DISABLED is true, so no span is recorded. Unset it.")
    sampler = os.getenv("OTEL_TRACES_SAMPLER", "").strip().lower()
    if sampler.endswith("always_off"):
        yield Finding("environment", "problem", f"OTEL_TRACES_SAMPLER is {sampler}, so no trace is kept. Unset it.")
    elif sampler and not sampler.endswith("always_on"):
        yield Finding("environment", "note", f"OTEL_TRACES_SAMPLER is {sampler}, so only some traces are kept.")
    for name in ("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT"):
        if os.getenv(name):
            yield Finding("environment", "note", f"{name} is set, so long prompts are cut and cannot be read.")
    if os.getenv("TRACEPARENT"):
        yield Finding("environment", "note", "TRACEPARENT is set, so all of a program's runs join that one trace.")


def _forwarding() -> Iterator[Finding]:
    if not forwarding_is_on():
        return
    try:
        exporter = OTLPExporter()
    except ConfigError as error:
        yield Finding("forwarding", "problem", str(error))
        return
    waiting, dropped = exporter.spool.waiting(), exporter.spool.dropped()
    detail = f"to {exporter!r}; spans waiting on disk {waiting:,}, dropped {dropped:,}"
    yield Finding("forwarding", "note" if waiting or dropped else "ok", detail)


def _packages() -> Iterator[Finding]:
    installed = {re.sub("[_.]", "-", str(found.name).lower()): found.version for found in metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in _CLIENTS if name in installed)
    yield Finding("python", "ok", f"{sys.executable}, with {versions}")
    instrumentors = sorted(filter(_INSTRUMENTOR.fullmatch, installed))
    yield Finding("installed", "ok", ", ".join(instrumentors) or "no instrumentors")
    yield from (Finding("frameworks", "note", advice) for name, advice in _FRAMEWORKS.items() if name in installed)
