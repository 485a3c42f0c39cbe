"""`spanlab dataset`."""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING

import click

from spanlab.cli.options import limit_option, selection_options, store_options
from spanlab.cli.output import say
from spanlab.model import SpanlabError
from spanlab.reports.text import counted
from spanlab.store.selection import Selection

if TYPE_CHECKING:
    from spanlab.exporters.dataset_rows import Level, RowMaker


@click.command()
@click.option(
    "-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="A .yaml or .json file."
)
@click.option(
    "--level",
    type=click.Choice(["call", "run"], case_sensitive=False),
    default="call",
    show_default=True,
    help="A case for each model call, or for each agent run with its tool trajectory.",
)
@click.option("--tool-calls", is_flag=True, help="Also make cases of replies that ask for tools.")
@click.option("-q", "--quiet", is_flag=True, help="No messages.")
@limit_option(0)
@selection_options()
@store_options
def dataset(output: Path, level: Level, tool_calls: bool, quiet: bool, limit: int | None, selection: Selection) -> None:
    """Turn stored model calls or agent runs into a pydantic-evals dataset, newest first."""
    from spanlab.evals.running.own_runs import without_experiments
    from spanlab.exporters.dataset_files import dataset_format, write_dataset
    from spanlab.exporters.dataset_rows import EXPERIMENT, RowMaker
    from spanlab.store import open_store

    dataset_format(output)
    maker, selection = RowMaker(level, tool_calls), without_experiments(selection)
    with open_store() as store:
        rows = maker.rows(store.iter_traces(selection) if level == "run" else store.iter_spans(selection))
        if (first := next(rows, None)) is None:
            advice = f"Trace a program with `spanlab run`, or widen the selection (test runs need --tags {EXPERIMENT})."
            reason = _left_out(maker) or advice
            raise SpanlabError(f"Nothing in the store makes a case. {reason}")
        cases = (row.as_case() for row in itertools.islice(itertools.chain([first], rows), limit))
        write_dataset(output, output.stem, cases)
    if not quiet:
        say(f"Wrote {counted(maker.stats.rows_captured, 'case')} to {output}. {_left_out(maker)}".rstrip())


def _left_out(maker: RowMaker) -> str:
    stats = maker.stats
    reasons = [(stats.unreplayable_runs, "run", "that did not complete, or whose input or output is missing")]
    if maker.level == "call":
        reasons = [
            (stats.tool_call_turns * (not maker.tool_calls), "tool-call turn", "(add them with --tool-calls)"),
            (stats.unreplayable_model_spans, "model call", "that failed, or whose text was not captured"),
        ]
    said = [f"{counted(count, noun)} {why}" for count, noun, why in reasons if count]
    return f"Left out {', and '.join(said)}." if said else ""
