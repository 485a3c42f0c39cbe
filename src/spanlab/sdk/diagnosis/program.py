"""What only a running program knows: its provider, its sampler, its instrumentors and its exporters."""

import atexit
import json
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spanlab.config import find_store
from spanlab.exporters.policy import current_redactor, usable_config
from spanlab.model.findings import Finding
from spanlab.sdk.launching import FINDINGS_VARIABLE, resolved, startup_environment, wait_for

if TYPE_CHECKING:
    from spanlab.sdk.delivery.lanes import Lane


def examine_program(command: Sequence[str]) -> Iterator[Finding]:
    """Run the command as it is, with its output on standard error, and report on each Python process in it."""
    with tempfile.TemporaryDirectory() as folder:
        environment = startup_environment() | {FINDINGS_VARIABLE: folder}
        status = wait_for(resolved(command), environment, stdout=2)
        reports = [json.loads(path.read_text("utf-8")) for path in sorted(Path(folder).iterdir())]
    yield Finding("program", "note" if status else "ok", f"exited with status {status}")
    if not reports:
        advice = "It was killed, called os._exit, was not Python, ran with -I, -E or -S, or lacks spanlab."
        yield Finding("program", "problem", f"No Python process reported at its exit. {advice}")
    looked_at = find_store(config=usable_config())
    # A command may start helpers, such as a launcher, which have no reason to trace anything.
    for report in [report for report in reports if report["findings"][0]["status"] == "ok"] or reports[:1]:
        yield from (Finding(**finding) for finding in report["findings"])
        if report["stores"] and looked_at not in report["stores"]:
            advice = f"Commands here read {looked_at}, so give them --store."
            yield Finding("store", "problem", f"The program records in {report['stores'][0]}. {advice}")


def examine_at_exit(folder: Path) -> None:
    """Registered before any of the program's own exit handlers, so it runs after them."""

    def write() -> None:
        if folder.is_dir():
            report = {"findings": [asdict(finding) for finding in _examine_this_process()], "stores": _stores()}
            (folder / f"{os.getpid()}.json").write_text(json.dumps(report), "utf-8")

    atexit.register(write)


def _examine_this_process() -> Iterator[Finding]:
    from spanlab.sdk.provider import current_provider, providers

    provider = current_provider()
    if provider is None:
        advice = "Call spanlab.instrument() as it starts, or use `spanlab run`."
        yield Finding("provider", "problem", f"The program has no TracerProvider, so nothing is recorded. {advice}")
        return
    whose = "spanlab's own" if provider is providers.own else f"the program's {_name(provider)}"
    yield Finding("provider", "ok", whose)
    yield from _sampling(provider)
    yield from _exporters()
    active = _instrumentors()
    advice = "None is active, so model calls are not recorded. Call spanlab.instrument(), or spanlab.wrap(client)."
    yield Finding("instrumentors", "ok" if active else "note", ", ".join(active) or advice)
    if not current_redactor().capture_content:
        yield Finding("content", "note", "The program does not capture it.")


def _sampling(provider: Any) -> Iterator[Finding]:
    """Asked of the provider, since a program may set the variables itself, as from a .env file."""
    if getattr(provider, "_disabled", False):
        yield Finding("provider", "problem", "OTEL_SDK_DISABLED was true in the program, so no span is recorded.")
    sampler = provider.sampler.get_description() if hasattr(provider, "sampler") else "AlwaysOn"
    first = sampler.removeprefix("ParentBased{root:")
    if first.startswith("AlwaysOff"):
        yield Finding("sampler", "problem", f"No trace is kept: {sampler}")
    elif not first.startswith("AlwaysOn"):
        yield Finding("sampler", "note", f"Only some traces are kept: {sampler}")
    elif first != sampler and os.getenv("TRACEPARENT", "").endswith("-00"):
        yield Finding("sampler", "problem", "TRACEPARENT ends in -00, not sampled, and the program's sampler obeys it.")


def _destinations() -> tuple[list[Lane], list[object]]:
    """The exporters behind spanlab's processor, and those behind the program's own."""
    from spanlab.sdk.delivery.processor import ExportProcessor
    from spanlab.sdk.observer import OBSERVER
    from spanlab.sdk.provider import current_provider, other_processors

    processors = [OBSERVER.export, *(other_processors(current_provider()) or [])]
    lanes = [lane for ours in processors if isinstance(ours, ExportProcessor) for lane in (*ours.lanes, *ours.retired)]
    return lanes, [exporter for processor in processors if (exporter := getattr(processor, "span_exporter", None))]


def _stores() -> list[str]:
    from spanlab.exporters import SQLiteExporter

    lanes, theirs = _destinations()
    exporters = [*(lane.exporter for lane in lanes), *theirs]
    return [exporter.location for exporter in exporters if isinstance(exporter, SQLiteExporter)]


def _exporters() -> Iterator[Finding]:
    from spanlab.exporters.base import name_of
    from spanlab.exporters.clickhouse import ClickHouseExporter

    lanes, theirs = _destinations()
    for lane in lanes:
        causes = f" ({' and '.join(lane.lost)})" if lane.lost else ""
        detail = f"{lane.name}: spans written {lane.written:,}, lost {sum(lane.lost.values()):,}{causes}"
        yield Finding("exporter", "problem" if causes else "ok", detail)
    for exporter in theirs:
        yield Finding("exporter", "ok", f"{name_of(exporter)}, behind a processor of the program's")
    if lanes and not any(lane.written or lane.lost for lane in lanes):
        advice = (
            "Spans come from calls of the openai and anthropic clients, from functions marked with @spanlab.agent or "
            "@spanlab.tool, and from frameworks whose tracing is on, and only once instrument() has run."
        )
        yield Finding("spans", "problem", f"None was recorded in the program's own process. {advice}")
    exporters = [*(lane.exporter for lane in lanes), *theirs]
    if not _stores() and not any(isinstance(exporter, ClickHouseExporter) for exporter in exporters):
        yield Finding("exporter", "problem", "None of the program's exporters is a store. Call spanlab.instrument().")


def _instrumentors() -> list[str]:
    from spanlab.sdk.clients import patching

    used = " and ".join(name for name in ("openai", "anthropic") if name in sys.modules)
    ours = f"spanlab for {used}" if used else "spanlab, though the program imported neither openai nor anthropic"
    base = getattr(sys.modules.get("opentelemetry.instrumentation.instrumentor"), "BaseInstrumentor", None)
    instances: list[Any] = [getattr(kind, "_instance", None) for kind in base.__subclasses__()] if base else []
    others = [_name(found) for found in instances if found and found.is_instrumented_by_opentelemetry]
    return [ours, *others] if patching.scope.every_client else others


def _name(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}"
