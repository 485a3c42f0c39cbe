"""`spanlab triage`."""

import click

from spanlab.cli.bulk import fewer_collections
from spanlab.cli.options import limit_option, selection_options, store_options
from spanlab.cli.output import Output, output_options
from spanlab.model import SpanlabError
from spanlab.store.selection import Selection


@click.command()
@click.option("--score", metavar="NAME", help="A run fails when this score does; by default, when it ends in an error.")
@limit_option(2000)
@selection_options()
@output_options(("table", "json", "html"))
@store_options
def triage(score: str | None, limit: int | None, selection: Selection, output: Output) -> None:
    """Group errors by cause, find loops and waste, and rank what failing runs have in common. No model is called."""
    from spanlab.analysis.triage import triage as find
    from spanlab.reports.tables import write_json
    from spanlab.reports.triage import triage_text
    from spanlab.store import open_store

    with fewer_collections(), open_store() as store:
        found = find(store, selection, score=score, limit=limit)
        if not found.traces:
            raise SpanlabError(f"No traces match in {store}, so there is nothing to triage.")
        with output.open() as file:
            if output.format == "html":
                from spanlab.reports.html.export import triage_page

                file.write(triage_page(store, found))
            elif output.format == "json":
                write_json(file, found)
            else:
                click.echo("\n".join(triage_text(found, verbose=output.verbose)), file)
