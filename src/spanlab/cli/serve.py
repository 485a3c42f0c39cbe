"""`spanlab serve`."""

import click

from spanlab.cli.bulk import fewer_collections
from spanlab.cli.listening import listening_options
from spanlab.cli.options import store_options
from spanlab.cli.output import say
from spanlab.reports.text import counted
from spanlab.web.access import Access


@click.command()
@listening_options(default_port=4318)
@click.option(
    "--grpc-port", type=click.IntRange(0, 65535), metavar="N", help="Also receive OTLP/gRPC, usually on 4317."
)
@click.option("--no-dashboard", is_flag=True, help="Only receive: nothing stored can be read through this server.")
@click.option("-q", "--quiet", is_flag=True, help="Print only what was refused.")
@store_options
def serve(access: Access, port: int, grpc_port: int | None, no_dashboard: bool, quiet: bool) -> None:
    """Receive OTLP traces and logs into the store, from any language, and serve the dashboard."""
    from spanlab import server
    from spanlab.store import open_store

    def announce(url: str, grpc_address: str | None) -> None:
        if not quiet:
            say(f"Receiving OTLP/HTTP at {url}" + (f" and OTLP/gRPC at {grpc_address}" if grpc_address else ""))
            say(f"Point senders here with OTEL_EXPORTER_OTLP_ENDPOINT={url} OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf")
            say("Ctrl-C stops." if no_dashboard else "The dashboard is at the same address. Ctrl-C stops.")

    with open_store() as store, fewer_collections():
        stored = server.serve(
            store, access, port, grpc_port=grpc_port, dashboard=not no_dashboard, on_ready=announce, on_problem=say
        )
    if not quiet:
        say(f"Stored {counted(stored, 'span')}.")
