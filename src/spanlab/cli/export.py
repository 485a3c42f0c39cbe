"""`spanlab export`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from spanlab.cli.bulk import fewer_collections
from spanlab.cli.options import selection_options, store_options
from spanlab.cli.output import say
from spanlab.cli.progress import progress
from spanlab.exporters.otlp_settings import PROTOCOLS, destination, endpoint_is_set
from spanlab.model import Batch, SpanlabError, UsageError
from spanlab.reports.text import counted
from spanlab.store.selection import Selection

if TYPE_CHECKING:
    from spanlab.exporters.otlp_export import Exported

_PATIENCE_SECONDS = 120


@click.command()
@click.option("--console", is_flag=True, help="Print OTLP/JSON. The default when no endpoint is set.")
@click.option("--endpoint", metavar="URL", help="A collector or Jaeger. By default OTEL_EXPORTER_OTLP_ENDPOINT.")
@click.option("-o", "--output", "path", type=click.Path(dir_okay=False, path_type=Path), help="Write OTLP/JSON lines.")
@click.option("--protocol", type=click.Choice(PROTOCOLS), help="By default grpc for port 4317, else http/protobuf.")
@click.option("--no-logs", is_flag=True, help="Leave out log records and scores, which Jaeger does not take.")
@click.option("--trace", "traces", metavar="ID", multiple=True, help="Only this trace.")
@selection_options()
@click.option("-q", "--quiet", is_flag=True, help="No progress or messages.")
@store_options
def export(
    console: bool,
    endpoint: str | None,
    path: Path | None,
    protocol: str | None,
    no_logs: bool,
    traces: tuple[str, ...],
    selection: Selection,
    quiet: bool,
) -> None:
    """Send spans, with their log records and scores, to the console, a file or a collector.

    Headers, certificates, compression and the time-out come from the standard OTEL_EXPORTER_OTLP_* variables.
    """
    from spanlab.exporters.otlp_export import outgoing
    from spanlab.store import open_store

    if console + bool(endpoint) + bool(path) > 1:
        raise UsageError("Give only one of --console, --endpoint and --output.")
    to_collector = not (console or path) and bool(endpoint or endpoint_is_set())
    if protocol and not to_collector:
        raise UsageError("--protocol needs --endpoint.")
    with open_store() as store, fewer_collections():
        trace_ids = tuple(store.trace(prefix).trace_id for prefix in traces) or None
        selection = replace(selection, duplicates=True, trace_ids=trace_ids)
        if not store.spans(selection, limit=1):
            raise SpanlabError("There is nothing to export: no stored span matches.")
        batches = outgoing(store, selection, logs=not no_logs)
        if not quiet and (to_collector or path):
            batches = _watched(batches, store.count(selection))
        exported = _send(batches, endpoint, protocol, quiet) if to_collector else _write(batches, path, store.location)
    _conclude(exported, quiet)


def _watched(batches: Iterable[Batch], total: int) -> Iterator[Batch]:
    with progress("Exporting", total, "span", quiet=False) as advance:
        for batch in batches:
            yield batch
            for _ in batch.spans:
                advance()


def _write(batches: Iterable[Batch], path: Path | None, store_location: str) -> Exported:
    from spanlab.exporters.otlp_export import write_batches
    from spanlab.files import replacing

    if path is None or str(path) == "-":
        return write_batches(batches, sys.stdout)
    if path.suffix.lower() in (".csv", ".html", ".yaml", ".yml"):
        raise UsageError(f"export writes OTLP/JSON lines. For {path.name}, see `spans`, `dashboard` or `dataset`.")
    if path.resolve() == Path(store_location).resolve():
        raise UsageError(f"{path} is the store itself. Name another file.")
    with replacing(path) as file:
        return write_batches(batches, file, compress=path.suffix.lower() == ".gz")


def _send(batches: Iterable[Batch], endpoint: str | None, protocol: str | None, quiet: bool) -> Exported:
    from spanlab.exporters.otlp_export import send_batches
    from spanlab.exporters.otlp_sender import Sender

    def announce(reason: str, seconds: float) -> None:
        if not quiet and seconds > 2:
            say(f"Trying again in {seconds:.0f} s: {reason}.")

    destinations = destination("traces", endpoint, protocol), destination("logs", endpoint, protocol)
    with closing(Sender(*destinations, patience=_PATIENCE_SECONDS, on_wait=announce)) as sender:
        return send_batches(batches, sender)


def _conclude(exported: Exported, quiet: bool) -> None:
    offered, refused = exported.offered, exported.refused
    if refused.total():
        parts = [f"{refused['traces']:,} of {counted(offered['traces'], 'span')}"]
        parts += [f"{refused['logs']:,} of {counted(offered['logs'], 'log record')}"] if refused["logs"] else []
        hint = "" if refused["traces"] else " If it takes only traces, as Jaeger does, add --no-logs."
        raise SpanlabError(f"Not accepted: {' and '.join(parts)}. {'; '.join(exported.reasons.values())}.{hint}")
    if not quiet:
        logs = f" and {counted(offered['logs'], 'log record')}" if offered["logs"] else ""
        say(f"Exported {counted(offered['traces'], 'span')}{logs}.")
