"""The `copy` command."""

import sys

import click

from spanlab.cli.options import config_option
from spanlab.cli.output import say
from spanlab.model import StoreError
from spanlab.reports.text import counted
from spanlab.store import open_store


@click.command()
@click.option("--from", "origin", required=True, metavar="PATH|URL", help="The store to read.")
@click.option("--to", "destination", required=True, metavar="PATH|URL", help="The store to add to.")
@click.option("-q", "--quiet", is_flag=True, help="No progress or messages.")
@config_option
def copy(origin: str, destination: str, quiet: bool) -> None:
    """Copy spans, scores, labels and runs from one store to another. Run it again to resume; nothing is added twice."""
    from spanlab.store.copying import copy_store

    with open_store(origin) as source, open_store(destination) as target:
        if not (total := source.count()) and not source.scores(limit=1) and not source.runs(limit=1):
            raise StoreError(f"There is nothing to copy in {source}.")
        hidden = quiet or not sys.stderr.isatty()
        with click.progressbar(length=total, label="Copying", file=sys.stderr, hidden=hidden) as bar:
            copied = copy_store(source, target, bar.update)
    if not quiet:
        already = f" {counted(copied.repeated, 'span')} were there already." if copied.repeated else ""
        how = "Resumed, and copied" if copied.resumed else "Copied"
        say(f"{how} {counted(copied.spans, 'span')} and {counted(copied.scores, 'score')} to {target}.{already}")
