"""What only a running program knows: its provider, its sampler, its instrumentors and its exporters."""

import atexit
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from spanlab.model.findings import Finding
from spanlab.sdk.launching import FINDINGS_VARIABLE, resolved, startup_environment


def examine_program(command: Sequence[str]) -> Iterator[Finding]:
    """Run the command as it is, with its output on standard error, and report on each Python process in it."""
    with tempfile.TemporaryDirectory() as folder:
        environment = startup_environment() | {FINDINGS_VARIABLE: folder}
        status = subprocess.call(resolved(command), env=environment, stdout=2)
        reports = [json.loads(path.read_text("utf-8")) for path in sorted(Path(folder).iterdir())]
    yield Finding("program", "note" if status else "ok", f"exited with status {status}")
    if not reports:
        advice = "It was killed, was not Python, ran with -I, -E or -S, or lacks spanlab."
        yield Finding("program", "problem", f"No Python process reported at its exit. {advice}")
    # A command may start helpers, such as a launcher, which have no reason to trace anything.
    for report in [report for report in reports if report[0]["status"] == "ok"] or reports[:1]:
        yield from (Finding(**finding) for finding in report)


def examine_at_exit(folder: Path) -> None:
    """Registered before any of the program's own exit handlers, so it runs after them."""

    def write() -> None:
        if folder.is_dir():
            findings = [asdict(finding) for finding in _examine_this_process()]
            (folder / f"{os.getpid()}.json").write_text(json.dumps(findings), "utf-8")

    atexit.register(write)


def _examine_this_process() -> Iterator[Finding]:
    from spanlab.exporters.policy import current_redactor
    from spanlab.sdk.provider import current_provider, other_processors, providers

    provider = current_provider()
    if provider is None:
        advice = "Call spanlab.instrument() as it starts, or use `spanlab run`."
        yield Finding("provider", "problem", f"The program has no TracerProvider, so nothing is recorded. {advice}")
        return
    whose = "spanlab's own" if provider is providers.own else f"the program's {_name(provider)}"
    yield Finding("provider", "ok", whose)
    sampler = getattr(provider, "sampler", None)
    if sampler is not None and not sampler.get_description().startswith(("AlwaysOn", "ParentBased{root:AlwaysOn")):
        yield Finding("sampler", "note", f"Only some traces are kept: {sampler.get_description()}")
    yield from _exporters(other_processors(provider) or [])
    active = _instrumentors()
    advice = "None is active, so model calls are not recorded. Call spanlab.instrument(), or spanlab.wrap(client)."
    yield Finding("instrumentors", "ok" if active else "note", ", ".join(active) or advice)
    if not current_redactor().capture_content:
        yield Finding("content", "note", "The program does not capture it.")


def _exporters(processors: list[object]) -> Iterator[Finding]:
    from spanlab.exporters.base import BatchExporter
    from spanlab.sdk.observer import OBSERVER
    from spanlab.sdk.processor import ExportProcessor

    ours = [processor for processor in [OBSERVER.export, *processors] if isinstance(processor, ExportProcessor)]
    lanes = [lane for processor in ours for lane in (*processor.lanes, *processor.retired)]
    for lane in lanes:
        lost = lane.failed + lane.overflowed + lane.waiting
        detail = f"{lane.name}: spans written {lane.written:,}, lost {lost:,}"
        yield Finding("exporter", "problem" if lost or not lane.written else "ok", detail)
    theirs = [exporter for processor in processors if (exporter := getattr(processor, "span_exporter", None))]
    for exporter in theirs:
        name = repr(exporter) if isinstance(exporter, BatchExporter) else type(exporter).__name__
        yield Finding("exporter", "ok", f"{name}, behind a processor of the program's")
    if not lanes and not any(isinstance(exporter, BatchExporter) for exporter in theirs):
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
