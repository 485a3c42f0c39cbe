"""`spanlab diff`."""

import click

from spanlab.cli.bulk import fewer_collections
from spanlab.cli.options import store_options
from spanlab.cli.output import Output, output_options


@click.command()
@click.argument("first", metavar="ID")
@click.argument("second", metavar="ID")
@click.option("--ignore", metavar="PATTERN", multiple=True, help="A regular expression for values that may differ.")
@click.option("--exit-code", is_flag=True, help="Exit 5 when the traces differ.")
@output_options(("table", "json"))
@store_options
def diff(first: str, second: str, ignore: tuple[str, ...], exit_code: bool, output: Output) -> None:
    """Align two traces, and show the first divergence and the changes in steps, tokens, cost and time."""
    from spanlab.analysis.diff import diff_traces
    from spanlab.reports.diff import diff_record, diff_text
    from spanlab.reports.tables import write_json
    from spanlab.store import open_store

    with fewer_collections(), open_store() as store:
        found = diff_traces(store.trace(first), store.trace(second), ignore=ignore)
    with output.open() as file:
        if output.format == "json":
            write_json(file, diff_record(found))
        else:
            click.echo("\n".join(diff_text(found, verbose=output.verbose)), file)
    if exit_code and found.first_divergence:
        raise click.exceptions.Exit(5)
