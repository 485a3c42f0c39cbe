"""Commands that show what the store holds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, fields, replace
from itertools import chain, islice
from typing import TextIO, get_args

import click

from spanlab.cli.bulk import fewer_collections
from spanlab.cli.missing_store import is_missing
from spanlab.cli.options import Decorator, limit_option, selection_options, stack, store_options
from spanlab.cli.output import Output, output_options
from spanlab.model import Json
from spanlab.reports import lists
from spanlab.reports.records import (
    SPAN_FIELDS,
    TRACE_FIELDS,
    full_span_record,
    span_record,
    summary_record,
    trace_record,
)
from spanlab.reports.tables import write_json, write_records
from spanlab.reports.text import counted
from spanlab.store import Group, Selection, Store, open_store
from spanlab.store.backend import Grouping
from spanlab.store.selection import SPAN_COLUMNS, TRACE_COLUMNS

_listing = stack(selection_options(), output_options(), store_options)


def _sort_option(columns: Sequence[str]) -> Decorator:
    choice = click.Choice(columns, case_sensitive=False)
    return click.option("--sort", type=choice, default="start", help="Largest first by this column.")


@click.command()
@limit_option()
@_sort_option(SPAN_COLUMNS)
@_listing
@fewer_collections()
def spans(limit: int | None, sort: str, selection: Selection, output: Output) -> None:
    """List spans, newest first. A table hides duplicates of a model call; JSON and CSV keep them."""
    with open_store() as store:
        chosen = replace(selection, duplicates=output.format != "table")
        found = store.iter_spans(chosen, limit=limit, order=f"-{sort}")
        _list(store, found, output, lists.write_spans, SPAN_FIELDS, span_record)


@click.command()
@limit_option()
@_sort_option(TRACE_COLUMNS)
@_listing
def traces(limit: int | None, sort: str, selection: Selection, output: Output) -> None:
    """List the traces in which a span matches, newest first. A cost with a star leaves out unpriced calls."""
    with open_store() as store:
        found = store.iter_summaries(selection, limit=limit, order=f"-{sort}")
        _list(store, found, output, lists.write_traces, TRACE_FIELDS, summary_record)


@click.command()
@click.argument("span_id", metavar="ID")
@output_options(("table", "json"))
@store_options
@fewer_collections()
def span(span_id: str, output: Output) -> None:
    """Show one span in full. ID is any unique prefix of its id."""
    from spanlab.reports.spans import write_span

    with open_store() as store:
        found = store.span(span_id)
        children = store.children(found)
        scores = store.scores(trace_id=found.trace_id, span_id=found.span_id, limit=50)
    with output.open() as file:
        if output.format == "json":
            write_json(file, full_span_record(found, children))
        else:
            write_span(file, found, children, scores, verbose=output.verbose)


@click.command()
@click.argument("trace_id", metavar="ID")
@output_options()
@store_options
@fewer_collections()
def trace(trace_id: str, output: Output) -> None:
    """Show one trace as a tree. ID is any unique prefix of its id, or of one of its spans' ids."""
    from spanlab.reports.spans import write_trace

    with open_store() as store:
        found = store.trace(trace_id)
    with output.open() as file:
        if output.format == "json":
            write_json(file, trace_record(found))
        elif output.format == "csv":
            write_records(file, SPAN_FIELDS, (span_record(member) for _, member in found.walk()))
        else:
            write_trace(file, found, verbose=output.verbose)


@click.command()
@_listing
def count(selection: Selection, output: Output) -> None:
    """Print the number of stored spans, duplicates included."""
    with open_store() as store, output.open() as file:
        click.echo(store.count(selection), file)
        if is_missing(store.location):
            output.say(_why_nothing(store))


@click.command()
@click.option(
    "--by",
    type=click.Choice(get_args(Grouping.__value__), case_sensitive=False),
    default="kind",
    help="How to group the totals.",
)
@_listing
def metrics(by: Grouping, selection: Selection, output: Output) -> None:
    """Total the spans, errors, model calls, tokens and cost. Each model call counts once."""
    with open_store() as store:
        totals = store.metrics(selection, by=by)
        kinds = totals.groups if by == "kind" else store.groups(selection, "kind")
        if not totals.spans:
            output.say(_why_nothing(store))
    with output.open() as file:
        if output.format == "json":
            write_json(file, asdict(totals))
        elif output.format == "csv":
            write_records(file, [field.name for field in fields(Group)], map(asdict, totals.groups))
        elif totals.spans:
            lists.write_metrics(file, totals, by, kinds)


def _list[T](
    store: Store,
    found: Iterator[T],
    output: Output,
    write_table: Callable[[TextIO, Iterator[T], bool], None],
    names: Sequence[str],
    record: Callable[[T], dict[str, Json]],
) -> None:
    if first := list(islice(found, 1)):
        found = chain(first, found)
    else:
        output.say(_why_nothing(store))
    with output.open() as file:
        if output.format == "json":
            write_json(file, map(record, found))
        elif output.format == "csv":
            write_records(file, names, map(record, found))
        elif first:
            write_table(file, found, output.verbose)


def _why_nothing(store: Store) -> str:
    if held := store.count():
        return f"Nothing matches among the {counted(held, 'span')} in {store}."
    state = f"No spans in {store} yet."
    if is_missing(store.location):
        state = f"No spans: {store} does not exist."
    return f"{state} `spanlab run -- python app.py` or `spanlab import FILE` fills a store, and --store names one."
