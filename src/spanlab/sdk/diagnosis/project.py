"""What can be told from outside a program: the configuration, the store, the environment and the packages."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from spanlab.config import Config, find_store, is_url, load_config
from spanlab.config.files import home_folder
from spanlab.exporters.otlp_settings import destination
from spanlab.exporters.policy import CONTENT_VARIABLE, content_turned_off
from spanlab.exporters.spool import spools_beside
from spanlab.model import ConfigError, Span, SpanlabError
from spanlab.model.findings import Finding
from spanlab.sdk.delivery.forwarding import forwarding_is_on
from spanlab.sdk.delivery.losses import recent_losses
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
    yield from _forwarding(config)
    yield from _packages()
    losses = recent_losses()
    yield from (Finding("dropped", "note", line) for line in losses)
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
            count = store.count()
            for latest in store.spans(limit=1):
                yield Finding("store", "ok", f"{where}: spans {count:,}, the latest at {latest.start[:19]}Z")
                yield from _latest(store.iter_spans(limit=_SAMPLE))
    except SpanlabError as error:
        yield Finding("store", "problem", str(error))
        return
    if not count:
        advice = "Call spanlab.instrument(), or use `spanlab run -- python app.py`, from inside this project."
        yield Finding("store", "problem" if expects_spans else "note", f"{where} holds no spans. {advice}")
    if (fallback := home_folder() / "spans.db").is_file() and str(fallback) != location and not count:
        yield Finding("store", "note", f"Programs that start outside any project record in {fallback}, which exists.")


def _latest(spans: Iterable[Span]) -> Iterator[Finding]:
    scopes: Counter[str] = Counter()
    gaps: Counter[str] = Counter()
    calls = 0
    for span in spans:
        scopes[span.raw.scope.name or "unnamed"] += 1
        if span.is_model_call and span.error is None:
            calls += 1
            gaps["have no content. Most instrumentors capture it only when asked."] += not span.content_captured
            gaps["have no token counts. A chat stream has them only with include_usage."] += not span.usage.known
            gaps["lost attributes. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT."] += bool(span.raw.dropped_attributes)
    yield Finding("recorded by", "ok", ", ".join(f"{name} ({count})" for name, count in scopes.most_common(8)))
    if not calls:
        advice = "Only the openai and anthropic clients are traced by themselves; mark other calls with @spanlab.llm."
        yield Finding("model calls", "note", f"None among the latest {scopes.total()} spans. {advice}")
    for gap, count in (+gaps).items():
        yield Finding("model calls", "note", f"{count} of the latest {calls} {gap}")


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


def _forwarding(config: Config) -> Iterator[Finding]:
    try:
        if forwarding_is_on():
            yield Finding("forwarding", "ok", f"to the collector at {destination('traces')}")
    except ConfigError as error:
        yield Finding("forwarding", "problem", str(error))
    for spool in spools_beside(find_store(config=config)):
        waiting, dropped = spool.waiting(), spool.dropped()
        if waiting or dropped:
            yield Finding("spool", "note", f"{spool.folder}: spans undelivered {waiting:,}, dropped {dropped:,}")


def _packages() -> Iterator[Finding]:
    installed = {re.sub("[_.]", "-", str(found.name).lower()): found.version for found in metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in _CLIENTS if name in installed)
    yield Finding("python", "ok", f"{sys.executable}, with {versions}")
    instrumentors = sorted(filter(_INSTRUMENTOR.fullmatch, installed))
    yield Finding("installed", "ok", ", ".join(instrumentors) or "no instrumentors")
    yield from (Finding("frameworks", "note", advice) for name, advice in _FRAMEWORKS.items() if name in installed)
