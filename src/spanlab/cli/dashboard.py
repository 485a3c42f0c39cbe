"""`spanlab dashboard`."""

from pathlib import Path

import click

from spanlab.cli.bulk import fewer_collections
from spanlab.cli.listening import listening_options
from spanlab.cli.missing_store import is_missing
from spanlab.cli.options import limit_option, selection_options, store_options
from spanlab.cli.output import Output, say
from spanlab.model import UsageError
from spanlab.store.selection import Selection
from spanlab.web.access import Access


@click.command()
@listening_options(default_port=8080)
@click.option("--no-open", is_flag=True, help="Do not open a browser.")
@click.option(
    "--export", "path", type=click.Path(dir_okay=False, path_type=Path), help="Write one HTML file instead of serving."
)
@limit_option(200)
@selection_options()
@store_options
def dashboard(
    access: Access, port: int, no_open: bool, path: Path | None, limit: int | None, selection: Selection
) -> None:
    """Browse traces, evaluations and triage, and receive OTLP at the same address.

    --export writes the newest --limit traces that the selection options match.
    """
    from spanlab.store import open_store

    if path and path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"The export is a web page, so {path} should end in .html.")
    with fewer_collections(), open_store() as store:
        if path:
            from spanlab.reports.html.export import export_page

            page, note = export_page(store, selection, limit)
            with Output("html", path).open() as file:
                file.write(page)
            if note:
                say(note)
            return
        from spanlab import server
        from spanlab.server.dashboard.opening import first_address, open_browser

        def announce(url: str, _: str | None) -> None:
            address = first_address(url, selection)
            say(
                f"The dashboard for {store}{', which does not exist yet,' * is_missing(store.location)} is at {address}"
            )
            say("Sign in with the token as the password. Ctrl-C stops." if access.token else "Ctrl-C stops.")
            if not no_open:
                open_browser(address)

        server.serve(store, access, port, on_ready=announce, on_problem=say)
