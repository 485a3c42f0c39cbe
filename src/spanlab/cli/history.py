"""`spanlab evals`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

from spanlab.cli.gating import RUN_FORMATS, Writer, report_option, write_outputs
from spanlab.cli.missing_store import is_missing
from spanlab.cli.options import limit_option, store_options
from spanlab.cli.output import Output, output_options
from spanlab.model import Run, Score, SpanlabError, UsageError

if TYPE_CHECKING:
    from spanlab.store import Store

_TABLE_ROWS = 20


@click.command("evals")
@click.argument("run_id", metavar="[RUN]", required=False)
@click.option("--kind", help="Only runs of this kind: eval, judge, test, score, compare or replay.")
@click.option("--name", metavar="METRIC", help="Only this metric.")
@click.option("--failed", is_flag=True, help="Only RUN's failures and errors.")
@limit_option(_TABLE_ROWS)
@click.option("--save-baseline", type=click.Path(dir_okay=False, path_type=Path), help="Write RUN as a baseline file.")
@report_option
@output_options(RUN_FORMATS)
@store_options
@click.pass_context
def evals(
    ctx: click.Context,
    *,
    run_id: str | None,
    kind: str | None,
    name: str | None,
    failed: bool,
    limit: int | None,
    save_baseline: Path | None,
    reports: Sequence[Output],
    output: Output,
) -> None:
    """Show past runs and each metric's statistics, or one RUN with its scores."""
    from spanlab.reports.runs import run_row, write_history
    from spanlab.store import open_store

    with open_store() as store:
        if run_id is None:
            if failed or save_baseline or reports or output.format not in ("table", "json", "csv"):
                raise UsageError("That needs one run: give its id, as in `spanlab evals RUN`.")
            if not (rows := list(map(run_row, store.iter_runs(kind=kind and kind.lower(), limit=limit)))):
                absent = f": {store.location} does not exist" if is_missing(store.location) else ""
                output.say(f"No runs yet{absent}. Make one with `spanlab judge` or `spanlab eval`.")
            with output.open() as file:
                write_history(file, rows, store.score_stats(name=name), output.format)
            return
        run = store.run(run_id)
        if save_baseline:
            from spanlab.evals.results.baseline import load_baseline

            load_baseline(run.run_id).save(save_baseline)
            output.say(f"Wrote {save_baseline}")
            return
        # Only the table is cut short by default: a file that silently lacks scores would mislead.
        asked = ctx.get_parameter_source("limit") is not click.core.ParameterSource.DEFAULT

        def scores() -> Iterator[Score]:
            every = store.iter_scores(run_id=run.run_id, name=name)
            chosen = (one for one in every if one.passed is False or one.error) if failed else every
            return islice(chosen, limit if asked else None)

        write_outputs(output, reports, _writers(run, store, scores, limit, output))


def _writers(
    run: Run, store: Store, scores: Callable[[], Iterator[Score]], rows: int | None, output: Output
) -> dict[str, Writer]:
    from spanlab.cli.run_writers import run_writers
    from spanlab.evals.calibration.measuring import with_corrections
    from spanlab.model.report import RunReport
    from spanlab.reports.runs import SCORE_FIELDS, run_row, write_scores
    from spanlab.reports.tables import write_csv, write_json
    from spanlab.reports.text import one_line

    def unfinished(_: TextIO) -> None:
        raise SpanlabError(f"The run {run.run_id} did not finish, so it has scores but no report.")

    writers: dict[str, Writer] = dict.fromkeys(RUN_FORMATS, unfinished)
    writers["table"] = lambda file: file.write(f"The run {run.run_id} did not finish.\n")
    summary = run_row(run)
    if run.summary:
        report = with_corrections(RunReport.from_json(run.summary), store)
        writers, summary = run_writers(report, store, verbose=output.verbose), run.summary | report.as_json()

    def table(file: TextIO) -> None:
        writers["table"](file)
        file.write(f"{one_line(summary['verdict'], 1000)}\n\n" if "verdict" in summary else "\n")
        listed = scores()
        write_scores(file, islice(listed, rows))
        if next(listed, None):
            output.say(f"These are the first {rows} scores. -l 0 shows all, and --failed only the failures.")

    return writers | {
        "table": table,
        "json": lambda file: write_json(file, summary | {"scores": [asdict(score) for score in scores()]}),
        "csv": lambda file: write_csv(file, SCORE_FIELDS, map(attrgetter(*SCORE_FIELDS), scores())),
    }
