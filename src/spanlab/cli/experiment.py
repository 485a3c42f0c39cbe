"""What `compare`, `ab` and `replay` share: their limits, their progress, their reports and their exit code."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import TYPE_CHECKING, TextIO

import click

from spanlab.cli.bulk import fewer_collections
from spanlab.cli.gating import RUN_FORMATS, Writer, gate_options, judge_option, report_option
from spanlab.cli.options import stack, store_options
from spanlab.cli.output import Output, output_options, say
from spanlab.cli.progress import progress
from spanlab.reports.text import counted, one_line

if TYPE_CHECKING:
    from spanlab.evals.results.gates import Gates
    from spanlab.experiments.experiment import Setting
    from spanlab.experiments.result import Result

_ABOVE_ZERO = click.FloatRange(min=0, min_open=True)

experiment_options = stack(
    judge_option,
    click.option("--max-cost", type=_ABOVE_ZERO, metavar="USD", help="Stop before spending more, judging included."),
    click.option("--concurrency", type=click.IntRange(1, 1000), metavar="N", help="Runs at once; 8 by default."),
    click.option("--timeout", type=_ABOVE_ZERO, metavar="SECONDS", help="The time limit for one run."),
    gate_options(),
    output_options(RUN_FORMATS),
    report_option,
    store_options,
)


@contextmanager
def watched(
    kind: str, gates: Gates, output: Output, max_cost: float | None, concurrency: int | None, timeout: float | None
) -> Iterator[Setting]:
    """A setting that shows progress. What the user's code prints goes to standard error, away from the data."""
    from spanlab.config import load_config
    from spanlab.experiments.experiment import Limits, Setting
    from spanlab.store import open_store

    started: list[str] = []

    def on_start(run_id: str, planned: int) -> Callable[[], None]:
        started.append(run_id)
        output.say(f"Run {run_id}: {counted(planned, 'run')} planned")
        return cleanup.enter_context(progress(kind, planned, "run", quiet=output.quiet))

    limits = Limits(max_cost=max_cost, concurrency=concurrency or load_config().concurrency, timeout=timeout)
    try:
        with open_store() as store, fewer_collections(), redirect_stdout(sys.stderr), ExitStack() as cleanup:
            yield Setting(store=store, limits=limits, gates=gates, on_start=on_start)
    except KeyboardInterrupt:
        resumable = started and kind == "compare"
        say("Interrupted." + (f" `spanlab compare --resume {started[0]}` carries on from here." if resumable else ""))
        sys.exit(130)


def result_writers(result: Result, *, verbose: bool) -> dict[str, Writer]:
    from spanlab.reports import comparison
    from spanlab.reports.analyses import write_analyses
    from spanlab.reports.tables import write_json

    def text(make: Callable[[], str]) -> Callable[[TextIO], int]:
        return lambda file: file.write(make())

    def table(file: TextIO) -> None:
        write_analyses(file, result.report.suites)
        comparison.write_comparison(file, result, result.gates, verbose=verbose)

    return {
        "table": table,
        "json": lambda file: write_json(file, result.as_json()),
        "csv": lambda file: comparison.write_variants_csv(file, result),
        "html": text(result.to_html),
        "junit": text(lambda: comparison.comparison_junit(result, result.gates, result.problem)),
        "markdown": text(lambda: comparison.comparison_markdown(result, result.report)),
    }


def exit_by(result: Result) -> None:
    from spanlab.experiments.result import NOTHING_SCORED

    if result.problem:
        say(f"Error: {one_line(result.problem, 500)}")
    elif failed := [gate for gate in result.gates if not gate.passed]:
        say("Failed: " + "; ".join(f"{gate.name} ({gate.detail})" for gate in failed))
    click.get_current_context().exit(0 if result.passed else 1 if result.problem == NOTHING_SCORED else 5)
