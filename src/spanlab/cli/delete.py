"""Commands that delete spans."""

import sys

import click

from spanlab.cli.missing_store import is_missing
from spanlab.cli.options import store_options
from spanlab.cli.output import say
from spanlab.config import store_folder
from spanlab.reports.text import counted
from spanlab.store import open_store

_RESULT_FILES = ("eval-*.json", "test-*.json", "judge-*.json", "summary.json")


@click.command()
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@click.option("--all", "everything", is_flag=True, help="Also delete scores, labels, runs, results and the spool.")
@store_options
def clear(yes: bool, everything: bool) -> None:
    """Delete every span for good. Scores, labels and results stay unless --all is given."""
    from spanlab.exporters.spool import spools_beside

    with open_store() as store:
        held = counted(store.count(), "span") + (" and every score, label and run" if everything else "")
        if not yes and not click.confirm(f"Delete {held} from {store}?", err=True):
            say("Nothing was deleted.")
            sys.exit(1)
        deleted = store.clear(everything)
    if everything:
        for pattern in _RESULT_FILES:
            for path in (store_folder(store.location) / "results").glob(pattern):
                path.unlink()
    say(f"Deleted {counted(deleted, 'span')}" + (", and every score, label and run." if everything else "."))
    _note_if_missing(store.location)
    spools = spools_beside(store.location)
    if undelivered := sum(spool.discard() if everything else spool.waiting() for spool in spools):
        fate = "Deleted from the spool" if everything else "Kept in the spool, which `clear --all` empties"
        say(f"{fate}: {counted(undelivered, 'undelivered span')}.")


@click.command()
@click.option("--older-than", required=True, metavar="AGE", help="Such as 30d or 12h, or a date such as 2027-01-31.")
@store_options
def prune(older_than: str) -> None:
    """Delete the traces that ended before a time, whole and for good. Scores, labels and results stay."""
    with open_store() as store:
        say(f"Deleted {counted(store.prune(older_than), 'span')}; {store.count():,} remain.")
        _note_if_missing(store.location)


def _note_if_missing(location: str) -> None:
    if is_missing(location):
        say(f"The store {location} does not exist.")
